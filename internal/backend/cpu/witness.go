package cpu

import (
	"context"
	"math/bits"
	"sync"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A selection is the non-zero terms of part of a sum over the witness, by their
// points' indexes. Most are ones, which cost one addition each.
type selection struct {
	ones, others []int32
	scalars      []fr.Element // of the others
}

func (s *selection) add(point int, scalar *fr.Element) {
	if scalar.IsOne() {
		s.ones = append(s.ones, int32(point))
	} else if !scalar.IsZero() {
		s.others, s.scalars = append(s.others, int32(point)), append(s.scalars, *scalar)
	}
}

// A stretch is a run of aux variables, in whole bitmap words, and where their
// points and their wide values start.
type stretch struct {
	firstWord, endWord    int
	firstPoint, firstWide int
}

// planWitnessSums adds the steps of L, A, B1 and B2.
func (r *run) planWitnessSums(opts backend.StageOptions, batch int) {
	sys, k := r.key.sys, r.key
	r.planSum("msm-l", batch, func(int) bool { return false }, nil, func(ctx context.Context, s *selection) error {
		return addSelection(ctx, &r.sums.L, k.g1[snark.L], s)
	})
	r.planSum("msm-a", batch, func(int) bool { return true }, sys.InA, func(ctx context.Context, s *selection) error {
		return addSelection(ctx, &r.sums.A, k.g1[snark.A], s)
	})
	if !opts.SkipB1 {
		r.planSum("msm-b1", batch, sys.InputInB.Get, sys.InB, func(ctx context.Context, s *selection) error {
			return addSelection(ctx, &r.sums.B1, k.g1[snark.B1], s)
		})
	}
	r.planSum("msm-b2", batch, sys.InputInB.Get, sys.InB, func(ctx context.Context, s *selection) error {
		return addSelection(ctx, &r.sums.B2, k.g2, s)
	})
}

// planSum adds the steps for a section that has a point for some inputs, and
// then for the aux variables in dense, or for all if that is nil.
func (r *run) planSum(name string, batch int, hasInput func(int) bool, dense r1cs.Bitmap, add func(context.Context, *selection) error) {
	sys := r.key.sys
	var inputs selection
	at := stretch{firstWide: sys.Inputs}
	for i := range sys.Inputs {
		if hasInput(i) {
			inputs.add(at.firstPoint, &r.w.Wide[i])
			at.firstPoint++
		}
	}
	r.add(name, func(ctx context.Context) error { return add(ctx, &inputs) })
	for at.firstWord < len(sys.IsWide) {
		at.endWord = min(at.firstWord+batch/64, len(sys.IsWide))
		part := at
		r.add(name, func(ctx context.Context) error { return add(ctx, r.selectAux(part, dense)) })
		for ; at.firstWord < at.endWord; at.firstWord++ {
			at.firstPoint += bits.OnesCount64(wordOf(dense, at.firstWord))
			at.firstWide += bits.OnesCount64(sys.IsWide[at.firstWord])
		}
	}
}

func wordOf(dense r1cs.Bitmap, i int) uint64 {
	if dense == nil {
		return ^uint64(0)
	}
	return dense[i]
}

func (r *run) selectAux(part stretch, dense r1cs.Bitmap) *selection {
	var s selection
	point, slot := part.firstPoint, part.firstWide
	for i := part.firstWord; i < part.endWord; i++ {
		hasPoint, isWide := wordOf(dense, i), r.key.sys.IsWide[i]
		for set := (r.w.Bits[i] | isWide) & hasPoint; set != 0; set &= set - 1 {
			bit := set & -set
			index := point + bits.OnesCount64(hasPoint&(bit-1))
			if isWide&bit == 0 {
				s.ones = append(s.ones, int32(index))
			} else {
				s.add(index, &r.w.Wide[slot+bits.OnesCount64(isWide&(bit-1))])
			}
		}
		point += bits.OnesCount64(hasPoint)
		slot += bits.OnesCount64(isWide)
	}
	return &s
}

// jacobian is a curve's *G1Jac or *G2Jac, with its affine type A and its scalar type E.
type jacobian[J, A, E any] interface {
	*J
	AddAssign(*J) *J
	AddMixed(*A) *J
	MultiExp([]A, []E, ecc.MultiExpConfig) (*J, error)
}

// addSelection adds the selected terms to total, or on an error nothing.
func addSelection[J, A any, PJ jacobian[J, A, fr.Element]](ctx context.Context, total PJ, points []A, s *selection) error {
	gathered := make([]A, len(s.others))
	for i, index := range s.others {
		gathered[i] = points[index]
	}
	sum := PJ(new(J))
	if len(gathered) > 0 {
		if _, err := sum.MultiExp(gathered, s.scalars, ecc.MultiExpConfig{}); err != nil {
			return err
		}
	}
	var mu sync.Mutex
	err := parallel.Chunks(ctx, len(s.ones), 1<<13, func(first, end int) error {
		part := PJ(new(J))
		for _, index := range s.ones[first:end] {
			part.AddMixed(&points[index])
		}
		mu.Lock()
		defer mu.Unlock()
		sum.AddAssign(part)
		return nil
	})
	if err == nil {
		total.AddAssign(sum)
	}
	return err
}
