package snarkpack

import (
	"context"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

type (
	g1 = bls12381.G1Affine
	g2 = bls12381.G2Affine
	gt = bls12381.GT
)

// point is a pointer to a g1 or a g2.
type point[T any] interface {
	*T
	Sub(a, b *T) *T
	ScalarMultiplication(a *T, s *big.Int) *T
	MultiExp(points []T, scalars []fr.Element, config ecc.MultiExpConfig) (*T, error)
}

func integer(x fr.Element) *big.Int { return x.BigInt(new(big.Int)) }

func inverse(x fr.Element) fr.Element { return *x.Inverse(&x) }

// powers returns 1, x, … xⁿ⁻¹.
func powers(x fr.Element, n int) []fr.Element {
	all := make([]fr.Element, n)
	all[0].SetOne()
	for i := 1; i < n; i++ {
		all[i].Mul(&all[i-1], &x)
	}
	return all
}

// minusMultiple returns p − x·q.
func minusMultiple[T any, P point[T]](p T, x fr.Element, q T) T {
	return *P(&p).Sub(&p, P(&q).ScalarMultiplication(&q, integer(x)))
}

// The sides of a round, and the halves of a vector.
const (
	left, right = 0, 1
	low, high   = 0, 1
)

func half[T any](v []T, which int) []T { return v[which*len(v)/2:][:len(v)/2] }

// A step is a piece of work that may run beside any other of its list.
type step func() error

func run(ctx context.Context, steps []step) error {
	return parallel.Chunks(ctx, len(steps), 1, func(i, _ int) error { return steps[i]() })
}

// each returns steps that call do for every index below n.
func each(n int, do func(i int)) (steps []step) {
	const perStep = 4
	for first := 0; first < n; first += perStep {
		steps = append(steps, func() error {
			for i := first; i < min(first+perStep, n); i++ {
				do(i)
			}
			return nil
		})
	}
	return steps
}

// scale replaces *v with a new vector, and returns the steps that set it to factorᵢ·vᵢ.
func scale[T any, P point[T]](v *[]T, factors []fr.Element) []step {
	src, dst := *v, make([]T, len(*v))
	*v = dst
	return each(len(dst), func(i int) { P(&dst[i]).ScalarMultiplication(&src[i], integer(factors[i])) })
}

// foldG1 replaces *v with a new vector, and returns the steps that set it to low + x·high.
func foldG1(v *[]g1, x fr.Element) []step {
	lo, hi, dst, factor := half(*v, low), half(*v, high), make([]g1, len(*v)/2), integer(x)
	*v = dst
	return each(len(dst), func(i int) {
		var p bls12381.G1Jac
		dst[i].FromJacobian(p.FromAffine(&hi[i]).ScalarMultiplication(&p, factor).AddMixed(&lo[i]))
	})
}

// foldG2 is foldG1 for finite points of G2. It is wrong if x·highᵢ = ±lowᵢ, which only
// one who foresaw the challenge x could arrange.
func foldG2(v *[]g2, x fr.Element) (steps []step) {
	lo, hi, dst := half(*v, low), half(*v, high), make([]g2, len(*v)/2)
	*v = dst
	for first, size := 0, sliceSize(len(dst)); first < len(dst); first += size {
		steps = append(steps, func() error {
			end := min(first+size, len(dst))
			w := newWalk(multiples(hi[first:end], x))
			w.add(lo[first:end])
			copy(dst[first:], w.t)
			return nil
		})
	}
	return steps
}

// sum returns the step that sets dst to Σ scalarᵢ·pointᵢ, over as many points as scalars.
func sum[T any, P point[T]](dst P, points []T, scalars []fr.Element) step {
	return func() error {
		_, err := dst.MultiExp(points[:len(scalars)], scalars, ecc.MultiExpConfig{})
		return err
	}
}
