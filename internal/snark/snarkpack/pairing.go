package snarkpack

import (
	"context"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
)

// A column is a vector Q in G2, with the terms ⟨P, Q⟩ that it is part of.
type column struct {
	q     []g2
	terms []term
}

// A term is a vector P in G1, and the product of which ⟨P, Q⟩ is a factor.
type term struct {
	p       []g1
	product *gt
}

// pair sets each product to that of its terms. The points must be in their groups.
func pair(ctx context.Context, columns []column) error {
	var mu sync.Mutex
	var loops, exponentiations []step
	seen := make(map[*gt]bool)
	for _, c := range columns {
		size := sliceSize(len(c.q))
		for first := 0; first < len(c.q); first += size {
			loops = append(loops, func() error {
				values := c.millerLoop(first, min(first+size, len(c.q)))
				mu.Lock()
				defer mu.Unlock()
				for k, t := range c.terms {
					t.product.Mul(t.product, &values[k])
				}
				return nil
			})
		}
		for _, t := range c.terms {
			if !seen[t.product] {
				seen[t.product.SetOne()] = true
				exponentiations = append(exponentiations, func() error {
					*t.product = bls12381.FinalExponentiation(t.product)
					return nil
				})
			}
		}
	}
	if err := run(ctx, loops); err != nil {
		return err
	}
	return run(ctx, exponentiations)
}

// millerLoop returns each term's Miller loop over the indexes [first, end).
//
// It computes the lines of Q once for all terms, and in affine coordinates, with one
// inversion for the whole slice. A doubling then costs 22 multiplications in Fp for each
// Q and 28 for each pair, where gnark-crypto's projective loop takes 64 for each pair.
func (c *column) millerLoop(first, end int) []gt {
	q, at := make([]g2, 0, end-first), make([][]evaluationPoint, len(c.terms))
	for i := first; i < end; i++ {
		if !c.q[i].IsInfinity() {
			q = append(q, c.q[i])
		}
	}
	values := make([]gt, len(c.terms))
	for k, t := range c.terms {
		values[k].SetOne()
		at[k] = evaluationPoints(t.p[first:end], c.q[first:end])
	}
	w := newWalk(q) // T = k·Q for 0 < k < 2⁶⁴, and k > 1 before any addition
	multiply := func() {
		for k := range values {
			w.multiplyLines(&values[k], at[k])
		}
	}
	for bit := len(bls12381.LoopCounter) - 2; bit >= 0; bit-- {
		for k := range values {
			values[k].Square(&values[k])
		}
		w.double()
		multiply()
		if bls12381.LoopCounter[bit] != 0 {
			w.add(q)
			multiply()
		}
	}
	for k := range values {
		values[k].Conjugate(&values[k]) // the curve's parameter is negative
	}
	return values
}

// An evaluationPoint is a finite point (x, y) of G1, as 1/2y and −x/2y.
type evaluationPoint struct {
	line                       int // the index of its Q among the finite ones
	halfYInverse, halfNegSlope fp.Element
}

// evaluationPoints leaves out the pairs with a point at infinity, whose pairing is 1.
func evaluationPoints(p []g1, q []g2) []evaluationPoint {
	y := make([]fp.Element, len(p))
	for i := range p {
		y[i].Double(&p[i].Y)
	}
	points, line := make([]evaluationPoint, 0, len(p)), 0
	for i, inverse := range fp.BatchInvert(y) {
		if q[i].IsInfinity() {
			continue
		}
		if !p[i].IsInfinity() {
			at := evaluationPoint{line: line, halfYInverse: inverse}
			at.halfNegSlope.Mul(&p[i].X, &inverse).Neg(&at.halfNegSlope)
			points = append(points, at)
		}
		line++
	}
	return points
}

// multiplyLines multiplies f by each line's value at its point. Divided by y, which the
// final exponentiation ignores, that is l + v·w, where l = offset/y − slope·(x/y)·v and w² = v.
// So f₀ + f₁·w becomes (f₀·l + f₁·v²) + (f₁·l + f₀·v)·w.
func (w *walk) multiplyLines(f *gt, points []evaluationPoint) {
	var l linear
	var t0, t1 bls12381.E6
	var wrapped bls12381.E2
	f0, f1 := &f.C0, &f.C1
	for i := range points {
		at := &points[i]
		l.c0.MulByElement(&w.offset[at.line], &at.halfYInverse)
		l.c1.MulByElement(&w.slope[at.line], &at.halfNegSlope)
		l.halfSum.Add(&l.c0, &l.c1)
		l.halfDifference.Sub(&l.c0, &l.c1)
		l.c0.Double(&l.c0)
		l.c1.Double(&l.c1)
		l.multiply(&t0, f0)
		l.multiply(&t1, f1)
		t1.B0.Add(&t1.B0, wrapped.MulByNonResidue(&f0.B2))
		t1.B1.Add(&t1.B1, &f0.B0)
		t1.B2.Add(&t1.B2, &f0.B1)
		f0.B0.Add(&t0.B0, wrapped.MulByNonResidue(&f1.B1))
		f0.B1.Add(&t0.B1, wrapped.MulByNonResidue(&f1.B2))
		f0.B2.Add(&t0.B2, &f1.B0)
		*f1 = t1
	}
}

// A linear is c0 + c1·v in Fp6, with half of its values at v = 1 and v = −1.
type linear struct{ c0, c1, halfSum, halfDifference bls12381.E2 }

// multiply sets z, which must not be x, to l·x. It interpolates the cubic product from its
// values at 0, ±1 and ∞: four multiplications in Fp2, where Karatsuba takes five.
func (l *linear) multiply(z, x *bls12381.E6) {
	var plus, minus, top bls12381.E2
	minus.Add(&x.B0, &x.B2)
	plus.Add(&minus, &x.B1).Mul(&plus, &l.halfSum)
	minus.Sub(&minus, &x.B1).Mul(&minus, &l.halfDifference)
	z.B0.Mul(&x.B0, &l.c0)
	top.Mul(&x.B2, &l.c1)
	z.B1.Sub(&plus, &minus).Sub(&z.B1, &top)
	z.B2.Add(&plus, &minus).Sub(&z.B2, &z.B0)
	z.B0.Add(&z.B0, top.MulByNonResidue(&top))
}
