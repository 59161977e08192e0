package keys

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/derivative"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// With the trapdoor, the sums that define H' and U (see snark.Derived) are geometric.
// In row i let x = τω⁻ⁱ, so that xⁿ is T = τⁿ, and let Z = T − 1. H[j] has the logarithm
// τʲZ/δ for j < n − 1, and ℓ = Z/(n(x − 1)) is the row's Lagrange value. W has no closed
// form, and takes two FFTs.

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

// shiftLogarithms sets dst, which is as long as the domain, to those of W = Dᵀ(K∘H')/n².
func (q *qap) shiftLogarithms(ctx context.Context, dst []fr.Element, delta *fr.Element) error {
	shifted, divisor := q.sys.ShiftedRows(), power(fr.NewElement(uint64(len(dst))), 2)
	divisor.Mul(&divisor, delta)
	err := parallel.Chunks(ctx, len(dst), 16*rowBatch, func(first, end int) error {
		q.derivedQuotient(dst[first:end], first, &divisor)
		for row := first; row < end; row++ {
			if !shifted.Get(row) {
				dst[row].SetZero()
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return derivative.ApplyTransposed(ctx, dst)
}

// shiftOffset returns where W starts in the memory that it shares with L'. Each is 4 GiB
// at 2^27, so L' grows over the rows of W that earlier waves have finished with.
func shiftOffset(sys *r1cs.System) (offset int) {
	for wave := range waves(sys) {
		last := &wave[len(wave)-1]
		offset = max(offset, sys.Inputs+last.FirstAux+sys.Blocks[last.Block].Aux-wave[0].FirstRow)
	}
	return offset
}

// evaluateDerived leaves the logarithms of L' at the start of buf, which is zero and as
// long as shiftOffset and the domain together. plain are the weights of L.
func (q *qap) evaluateDerived(ctx context.Context, buf []fr.Element, plain weights, delta *fr.Element) error {
	derived := weights{of: plain.of, shift: buf[shiftOffset(q.sys):]}
	if err := q.shiftLogarithms(ctx, derived.shift, delta); err != nil {
		return err
	}
	if err := q.evaluate(ctx, buf[:q.sys.Inputs+q.sys.Aux], derived); err != nil {
		return err
	}
	// An input's plain term belongs to the verifying key, so it is kept out of L'.
	for m := range plain.of {
		plain.of[m].Neg(&plain.of[m])
	}
	return q.evaluate(ctx, buf[:q.sys.Inputs], plain)
}
