package derive

import (
	"context"
	"errors"
	"math/big"
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/derivative"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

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

// newIdentities draws ρ and σ for the two check equations, and starts computing the
// scalars of the one for L.
func newIdentities(ctx context.Context, sys *r1cs.System, shifted r1cs.Bitmap) (*identityOfH, *identityOfL, error) {
	var rho, sigma fr.Element
	_, errRho := rho.SetRandom()
	_, errSigma := sigma.SetRandom()
	if err := errors.Join(errRho, errSigma); err != nil {
		return nil, nil, err
	}
	ofL, err := newIdentityOfL(ctx, sys, shifted, sigma)
	return newIdentityOfH(sys.LogDomain(), rho), ofL, err
}

// An identityOfH is Σ ρ^i H'[i] + Σ (1 - ρ^n) / (ρ w^-j - 1) H[j] = 0.
type identityOfH struct{ derived, plain sequence }

func newIdentityOfH(logSize int, rho fr.Element) *identityOfH {
	one, root, numerator := fr.One(), fr.Element(device.BLS12381.RootOfUnity(logSize)), power(rho, 1<<logSize)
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

// An identityOfL is
//
//	Σ σ^v (L'[v] - L[v]) - Σ K[i] DB(w^i)/n² H'[i] + Σ (j/n) c_j H[j] = 0
//
// for the polynomials B and C = Σ c_j X^j of the witness σ^v. The host computes first DB
// and then the c_j, in one array, while the card is busy.
type identityOfL struct {
	derived, plain sequence
	sys            *r1cs.System
	shifted        r1cs.Bitmap
	values         []fr.Element

	work errgroup.Group // on values
	// startShareOfC replaces DB with the c_j, in bit-reversed order.
	startShareOfC, close func()
}

func newIdentityOfL(ctx context.Context, sys *r1cs.System, shifted r1cs.Bitmap, sigma fr.Element) (*identityOfL, error) {
	memory, err := hostmem.Alloc(fr.Bytes << sys.LogDomain())
	if err != nil {
		return nil, err
	}
	var minusOne fr.Element
	id := &identityOfL{
		derived: geometric(fr.One(), sigma), plain: geometric(*minusOne.SetInt64(-1), sigma),
		sys: sys, shifted: shifted, values: device.Values[fr.Element](memory),
	}
	ctx, cancel := context.WithCancel(ctx)
	id.close = func() {
		cancel()
		_ = id.work.Wait() // Only its end matters now.
		hostmem.Free(memory)
	}
	id.startShareOfC = func() { id.work.Go(func() error { return id.interpolateC(ctx) }) }
	id.work.Go(func() error { return id.differentiateB(ctx) })
	return id, nil
}

func (id *identityOfL) differentiateB(ctx context.Context) error {
	if err := id.evaluate(ctx, r1cs.B); err != nil {
		return err
	}
	return derivative.Apply(ctx, id.values)
}

func (id *identityOfL) interpolateC(ctx context.Context) error {
	err := id.evaluate(ctx, r1cs.C)
	if err == nil {
		fft.NewDomain(uint64(len(id.values)), fft.WithoutPrecompute()).FFTInverse(id.values, fft.DIF)
	}
	return err
}

// evaluate sets the values to the rows of a matrix.
func (id *identityOfL) evaluate(ctx context.Context, matrix int) error {
	// σ^v is low[v % lowCount] · high[v / lowCount].
	const lowCount = 1 << 12
	sys := id.sys
	low, high := make([]fr.Element, lowCount+1), make([]fr.Element, (sys.Inputs+sys.Aux)/lowCount+1)
	id.derived(low, 0)
	geometric(fr.One(), low[lowCount])(high, 0)

	clear(id.values[sys.Rows:])
	return parallel.Chunks(ctx, len(sys.Instances), 1, func(i, _ int) error {
		in := &sys.Instances[i]
		block, numbers := &sys.Blocks[in.Block], newNumbering(sys, in)
		for row := range block.Rows {
			var sum, x fr.Element
			for _, t := range block.Matrices[matrix].Row(row) {
				v := numbers.of(t.Ref)
				sum.Add(&sum, x.Mul(&low[v%lowCount], &high[v/lowCount]).Mul(&x, &sys.Coefficients[t.Coefficient]))
			}
			id.values[in.FirstRow+row] = sum
		}
		return nil
	})
}

// shareOfB is the sequence for H'.
func (id *identityOfL) shareOfB(dst []fr.Element, first int) {
	scale := power(fr.NewElement(uint64(len(id.values))), -2)
	scale.Neg(&scale)
	clear(dst)
	for i := range dst {
		if id.shifted.Get(first + i) {
			dst[i].Mul(&id.values[first+i], &scale)
		}
	}
}

// shareOfC is the sequence for H.
func (id *identityOfL) shareOfC(dst []fr.Element, first int) {
	n := uint64(len(id.values))
	step, weight := fr.NewElement(n), fr.NewElement(uint64(first))
	weight.Mul(&weight, step.Inverse(&step))
	for i := range dst {
		j := bits.Reverse64(uint64(first+i)) >> bits.LeadingZeros64(n-1)
		dst[i].Mul(&id.values[j], &weight)
		weight.Add(&weight, &step)
	}
}
