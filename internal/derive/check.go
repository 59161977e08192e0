package derive

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/bits"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gpuwork"
	"github.com/kilnzk/kiln/internal/hostmem"
	"github.com/kilnzk/kiln/internal/parallel"
	"github.com/kilnzk/kiln/internal/pippenger"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// A checker sums the points that enter and leave a derivation, with scalars under which
// the sum is the identity. The derived points have the powers of a random number, so any
// wrong ones go unnoticed with a chance of about 2^-228. The scalars come from the host
// and the sum from the MSM, so the check shares no kernel with the transforms.
type checker struct {
	card    gpuapi.Card
	job     pippenger.Job // over a whole window
	scalars []fr.Element
	results []byte
}

// A sequence fills dst with the scalars of the points from first on. It is safe for
// concurrent use.
type sequence func(dst []fr.Element, first int)

// add adds the first count points of the window, which have the indexes from first on.
func (c *checker) add(ctx context.Context, first, count int, scalars sequence) error {
	err := parallel.Chunks(ctx, count, hostChunk, func(from, to int) error {
		scalars(c.scalars[from:to], first+from)
		return nil
	})
	if err != nil {
		return err
	}
	clear(c.scalars[count:])
	c.job.Stream.Upload(c.job.Scalars.A, gpuapi.Bytes(c.scalars))
	return gpuwork.Classify(c.card, c.job.Run(context.WithoutCancel(ctx), c.results))
}

// verify is called when all of a section's identity has been added.
func (c *checker) verify(section backend.Section, source backend.KeySource) error {
	if c.job.Sum.G1.Z.IsZero() {
		return nil
	}
	return fmt.Errorf("the derived section %s does not agree with %s: either the card computes wrongly, or the key has a point outside its group; "+
		"check the key with `kiln params check`, and try another card", section, source.Name(section))
}

func power(x fr.Element, n int) fr.Element { return *x.Exp(x, big.NewInt(int64(n))) }

// geometric returns the sequence start · ratio^i.
func geometric(start, ratio fr.Element) sequence {
	return func(dst []fr.Element, first int) {
		x := power(ratio, first)
		x.Mul(&x, &start)
		for i := range dst {
			dst[i] = x
			x.Mul(&x, &ratio)
		}
	}
}

// newIdentities draws the two identities, and starts the work on the second.
func newIdentities(ctx context.Context, sys *r1cs.System) (*identityOfH, *identityOfL, error) {
	var rho, sigma fr.Element
	_, errRho := rho.SetRandom()
	_, errSigma := sigma.SetRandom()
	if err := errors.Join(errRho, errSigma); err != nil {
		return nil, nil, err
	}
	ofL, err := newIdentityOfL(ctx, sys, sigma)
	return newIdentityOfH(sys.LogDomain(), rho), ofL, err
}

// An identityOfH is Σ ρ^i H'[i] + Σ (1 - ρ^n) / (ρ w^-j - 1) H[j] = 0.
type identityOfH struct{ derived, plain sequence }

func newIdentityOfH(logSize int, rho fr.Element) *identityOfH {
	one, root, numerator := fr.One(), gpuwork.RootOfUnity(logSize), power(rho, 1<<logSize)
	numerator.Sub(&one, &numerator)
	ratios := geometric(rho, *root.Inverse(&root))
	return &identityOfH{derived: geometric(one, rho), plain: func(dst []fr.Element, first int) {
		ratios(dst, first)
		for j := range dst {
			dst[j].Sub(&dst[j], &one)
		}
		vector := fr.Vector(dst)
		vector.ScalarMul(fr.BatchInvert(dst), &numerator)
	}}
}

// An identityOfL is Σ σ^v (L'[v] - L[v]) + Σ (j/n) c_j H[j] = 0, where c_j are the
// coefficients of the polynomial C for the witness σ^v. The host computes them meanwhile.
type identityOfL struct {
	derived, plain sequence
	coefficients   []fr.Element // in bit-reversed order

	wait  func() error // for the coefficients
	close func()
}

func newIdentityOfL(ctx context.Context, sys *r1cs.System, sigma fr.Element) (*identityOfL, error) {
	memory, err := hostmem.Alloc(fr.Bytes << sys.LogDomain())
	if err != nil {
		return nil, err
	}
	var minusOne fr.Element
	id := &identityOfL{
		derived: geometric(fr.One(), sigma), plain: geometric(*minusOne.SetInt64(-1), sigma),
		coefficients: gpuapi.Values[fr.Element](memory),
	}
	ctx, cancel := context.WithCancel(ctx)
	id.wait = sync.OnceValue(func() error { return id.interpolate(ctx, sys) })
	id.close = func() {
		cancel()
		_ = id.wait() // Only its end matters now.
		hostmem.Free(memory)
	}
	go id.wait() //nolint:errcheck // The next call returns the same error.
	return id, nil
}

func (id *identityOfL) interpolate(ctx context.Context, sys *r1cs.System) error {
	// σ^v is low[v % lowCount] · high[v / lowCount].
	const lowCount = 1 << 12
	low, high := make([]fr.Element, lowCount+1), make([]fr.Element, (sys.Inputs+sys.Aux)/lowCount+1)
	id.derived(low, 0)
	geometric(fr.One(), low[lowCount])(high, 0)

	err := parallel.Chunks(ctx, len(sys.Instances), 1, func(i, _ int) error {
		in := &sys.Instances[i]
		block, numbers := &sys.Blocks[in.Block], newNumbering(sys, in)
		for row := range block.Rows {
			var sum, x fr.Element
			for _, t := range block.Matrices[r1cs.C].Row(row) {
				v := numbers.of(t.Ref)
				sum.Add(&sum, x.Mul(&low[v%lowCount], &high[v/lowCount]).Mul(&x, &sys.Coefficients[t.Coefficient]))
			}
			id.coefficients[in.FirstRow+row] = sum
		}
		return nil
	})
	if err == nil {
		fft.NewDomain(uint64(len(id.coefficients)), fft.WithoutPrecompute()).FFTInverse(id.coefficients, fft.DIF)
	}
	return err
}

// quotient is the sequence for H.
func (id *identityOfL) quotient(dst []fr.Element, first int) {
	n := uint64(len(id.coefficients))
	step, weight := fr.NewElement(n), fr.NewElement(uint64(first))
	weight.Mul(&weight, step.Inverse(&step))
	for i := range dst {
		j := bits.Reverse64(uint64(first+i)) >> bits.LeadingZeros64(n-1)
		dst[i].Mul(&id.coefficients[j], &weight)
		weight.Add(&weight, &step)
	}
}
