package snarkpack

import (
	"math/big"
	"runtime"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// sliceSize returns how many of n points make one walk. More share an inversion better,
// but must fit the cache and leave work for every core.
func sliceSize(n int) int { return min(max(n/runtime.GOMAXPROCS(0), 16), 128) }

// A walk holds several finite points T of G2, which move in step and share an inversion,
// and for each the line y = slope·x − offset of its last move. No point may be added to
// itself or to its negative.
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

// seed is the magnitude of the curve's parameter. The groups' order is below seed⁴.
const seed = 0xd201000000010000

// seedFactors returns the constants with which seed·(x, y) = (x̄·factors.X, ȳ·factors.Y) on
// G2: the untwist-Frobenius-twist map, negated.
var seedFactors = sync.OnceValue(func() (factors g2) {
	_, _, _, h := bls12381.Generators()
	factors.ScalarMultiplication(&h, new(big.Int).SetUint64(seed))
	factors.X.Div(&factors.X, h.X.Conjugate(&h.X))
	factors.Y.Div(&factors.Y, h.Y.Conjugate(&h.Y))
	return factors
})

// multiples returns k·q for finite points q of G2 and k ≠ 0, at about half the cost of
// multiplying each alone. It writes k in base seed, and takes a bit of all four digits at a time.
//
// Each multiple on the way has four digits below seed, and is below the order. The digits are
// even after a doubling and those of a table entry are 0 or 1, so no addition is exceptional.
func multiples(q []g2, k fr.Element) []g2 {
	var digits [4]big.Int
	var table [16][]g2 // entry m is Σ seedʲ·q over the bits j of m
	rest := integer(k)
	for j := range digits {
		rest.DivMod(rest, new(big.Int).SetUint64(seed), &digits[j])
		table[1<<j] = q
		for m := 1; m < 1<<j; m++ {
			w := newWalk(table[m])
			w.add(q)
			table[1<<j|m] = w.t
		}
		q = timesSeed(q)
	}
	var w *walk
	for bit := 63; bit >= 0; bit-- {
		var m uint
		for j := range digits {
			m |= digits[j].Bit(bit) << j
		}
		if w != nil {
			if w.double(); m != 0 {
				w.add(table[m])
			}
		} else if m != 0 {
			w = newWalk(table[m])
		}
	}
	return w.t
}

func timesSeed(q []g2) []g2 {
	factors, result := seedFactors(), make([]g2, len(q))
	for i := range q {
		result[i].X.Conjugate(&q[i].X).Mul(&result[i].X, &factors.X)
		result[i].Y.Conjugate(&q[i].Y).Mul(&result[i].Y, &factors.Y)
	}
	return result
}
