package keys

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// With the trapdoor, the sums that define a derived key (see backend.Derived) are
// geometric. In row i let x = τω⁻ⁱ, so that xⁿ is T = τⁿ, and let Z = T − 1. H[j] has the
// logarithm τʲZ/δ for j < n − 1, and ℓ = Z/(n(x − 1)) is the row's Lagrange value.

// lastTerm returns xⁿ⁻¹ = T/x for a row, and its ratio from one row to the next.
func (q *qap) lastTerm(row int) (term, ratio fr.Element) {
	ratio.Inverse(&q.omegaInverse)
	term, tauPower := power(ratio, row), power(q.tau, 1<<q.sys.LogDomain()-1)
	return *term.Mul(&term, &tauPower), ratio
}

// derivedQuotient sets dst to the logarithms of H' from first on: (nℓ − T/x)·Z/δ.
func (q *qap) derivedQuotient(dst fr.Vector, first int, delta *fr.Element) {
	var scale fr.Element
	scale.Div(&q.vanishing, delta)
	last, ratio := q.lastTerm(first)
	last.Mul(&last, &scale)
	n := fr.NewElement(1 << q.sys.LogDomain())
	scale.Mul(&scale, &n)

	scratch := make(fr.Vector, min(len(dst), rowBatch))
	for done := 0; done < len(dst); done += rowBatch {
		batch := dst[done:min(done+rowBatch, len(dst))]
		q.lagrange(batch, scratch, first+done)
		batch.ScalarMul(batch, &scale)
		for j := range batch {
			batch[j].Sub(&batch[j], &last)
			last.Mul(&last, &ratio)
		}
	}
}

// withQuotientShare sets dst to weight times what a term of C gives L' in the rows from
// first on, whose ℓ are in basis. That is ℓ − (Z/n²)·Σ j·xʲ, which comes to
//
//	ℓ(ℓ + Z/n − Z) + (n − 1)(Z/n²)·T/x
func (q *qap) withQuotientShare(dst, basis fr.Vector, first int, weight *fr.Element) {
	var zOverN, offset, scale fr.Element
	n := fr.NewElement(1 << q.sys.LogDomain())
	zOverN.Div(&q.vanishing, &n)
	offset.Sub(&zOverN, &q.vanishing)
	scale.Div(&offset, &n).Neg(&scale)
	last, ratio := q.lastTerm(first)
	last.Mul(&last, &scale)
	for j := range dst {
		dst[j].Add(&basis[j], &offset).Mul(&dst[j], &basis[j]).Add(&dst[j], &last)
		last.Mul(&last, &ratio)
	}
	dst.ScalarMul(dst, weight)
}

// plainNegated returns the weights that take away what w gives a plain key.
func (w weights) plainNegated() (negated weights) {
	for m := range w.of {
		negated.of[m].Neg(&w.of[m])
	}
	return negated
}
