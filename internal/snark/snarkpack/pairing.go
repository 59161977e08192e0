package snarkpack

import (
	"context"
	"runtime"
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
		// A slice shares its inversions and its squarings in GT, and should fit the cache.
		size := min(max(len(c.q)/(2*runtime.GOMAXPROCS(0)), 8), 128)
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
// Q and 34 for each pair, where gnark-crypto's projective loop takes 64 for each pair.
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
	w := newWalk(q)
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

// An evaluationPoint is a finite point (x, y) of G1, as 1/y and −x/y.
type evaluationPoint struct {
	line               int // the index of its Q among the finite ones
	yInverse, negSlope fp.Element
}

// evaluationPoints leaves out the pairs with a point at infinity, whose pairing is 1.
func evaluationPoints(p []g1, q []g2) []evaluationPoint {
	y := make([]fp.Element, len(p))
	for i := range p {
		y[i] = p[i].Y
	}
	points, line := make([]evaluationPoint, 0, len(p)), 0
	for i, yInverse := range fp.BatchInvert(y) {
		if q[i].IsInfinity() {
			continue
		}
		if !p[i].IsInfinity() {
			at := evaluationPoint{line: line, yInverse: yInverse}
			at.negSlope.Mul(&p[i].X, &yInverse).Neg(&at.negSlope)
			points = append(points, at)
		}
		line++
	}
	return points
}

// A walk holds a multiple T = k·Q of each of several finite points of G2, and the line
// y = slope·x − offset of its last move. Since 0 < k < 2⁶⁴, and k > 1 before any addition,
// no line is vertical.
type walk struct {
	t             []g2
	slope, offset []bls12381.E2
}

func newWalk(q []g2) *walk {
	return &walk{t: append([]g2(nil), q...), slope: make([]bls12381.E2, len(q)), offset: make([]bls12381.E2, len(q))}
}

// double moves along the tangents, of slope 3x²/2y.
func (w *walk) double() {
	var square bls12381.E2
	for i := range w.t {
		square.Square(&w.t[i].X)
		w.slope[i].Double(&square).Add(&w.slope[i], &square)
		w.offset[i].Double(&w.t[i].Y)
	}
	w.move(w.t)
}

// add moves along the chords to q.
func (w *walk) add(q []g2) {
	for i := range w.t {
		w.slope[i].Sub(&q[i].Y, &w.t[i].Y)
		w.offset[i].Sub(&q[i].X, &w.t[i].X)
	}
	w.move(q)
}

// move adds other to T, given each slope's numerator in slope and its denominator in
// offset. It divides by Montgomery's trick.
func (w *walk) move(other []g2) {
	var product, x bls12381.E2
	product.SetOne()
	for i := range w.t {
		w.slope[i].Mul(&w.slope[i], &product)
		product.Mul(&product, &w.offset[i])
	}
	product.Inverse(&product)
	for i := len(w.t) - 1; i >= 0; i-- {
		t, slope, offset := &w.t[i], &w.slope[i], &w.offset[i]
		slope.Mul(slope, &product)
		product.Mul(&product, offset)
		offset.Mul(slope, &t.X).Sub(offset, &t.Y)
		x.Square(slope).Sub(&x, &t.X).Sub(&x, &other[i].X)
		t.X = x
		t.Y.Sub(offset, x.Mul(&x, slope))
	}
}

// multiplyLines multiplies f by each line's value at its point. Divided by y, which the
// final exponentiation ignores, that is offset/y − slope·(x/y)·w² + w³.
func (w *walk) multiplyLines(f *gt, points []evaluationPoint) {
	var c0, c1 bls12381.E2
	for i := range points {
		at := &points[i]
		c0.MulByElement(&w.offset[at.line], &at.yInverse)
		c1.MulByElement(&w.slope[at.line], &at.negSlope)
		f.MulBy01(&c0, &c1)
	}
}
