package cpu

import (
	"context"
	"math/bits"
	"sync"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/multiexp"
	"github.com/kilnzk/kiln/internal/r1cs"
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

// An auxRange is a range of private variables, in whole bitmap words, and where their points and their
// wide values start.
type auxRange struct {
	firstWord, endWord    int
	firstPoint, firstWide int
}

// planSum adds the steps of a query over those of the scalars that it has points for, which are all
// if hasPoint is nil. It returns the number of those points.
func (r *run) planSum(query int, scalarBytes []byte, hasPoint r1cs.Bitmap, batch int) (points int) {
	k, scalars := r.key, device.Values[device.Scalar](scalarBytes)
	for first := 0; first < len(scalars); first += batch {
		end := min(first+batch, len(scalars))
		bases, count := k.points[query][points*k.spec.PointBytes(query):], end-first
		if hasPoint != nil {
			count = hasPoint[first/64 : (end+63)/64].Count()
		}
		points += count
		r.add("msm-"+k.spec.Queries[query].Name, func(ctx context.Context) error {
			part := scalars[first:end]
			if count < len(part) {
				part = gather(part, hasPoint[first/64:], count)
			}
			return multiexp.Add(ctx, backend.GroupOf(k.spec, query), &r.sums[query], bases, device.Bytes(part), 0)
		})
	}
	return points
}

func gather(scalars []device.Scalar, hasPoint r1cs.Bitmap, count int) []device.Scalar {
	kept := make([]device.Scalar, 0, count)
	for i := range scalars {
		if hasPoint.Get(i) {
			kept = append(kept, scalars[i])
		}
	}
	return kept
}

// planPrivateSum adds the steps of a query over the circuit's private variables.
func (r *run) planPrivateSum(query, firstPoint, batch int) {
	sys, q, points, sum := r.key.sys, &r.key.spec.Queries[query], r.key.points[query], &r.sums[query]
	at := auxRange{firstPoint: firstPoint, firstWide: sys.Inputs}
	for at.firstWord < len(sys.IsWide) {
		at.endWord = min(at.firstWord+batch/64, len(sys.IsWide))
		part := at
		r.add("msm-"+q.Name, func(ctx context.Context) error {
			s := r.selectAux(part, q.PrivateHasPoint)
			if q.G2 {
				return addSelection(ctx, &sum.G2, device.Values[bls12381.G2Affine](points), s)
			}
			return addSelection(ctx, &sum.G1, device.Values[bls12381.G1Affine](points), s)
		})
		for ; at.firstWord < at.endWord; at.firstWord++ {
			at.firstPoint += bits.OnesCount64(wordOf(q.PrivateHasPoint, at.firstWord))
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

func (r *run) selectAux(part auxRange, dense r1cs.Bitmap) *selection {
	var s selection
	w, point, slot := r.key.sys.WitnessIn(r.witness), part.firstPoint, part.firstWide
	for i := part.firstWord; i < part.endWord; i++ {
		hasPoint, isWide := wordOf(dense, i), r.key.sys.IsWide[i]
		for set := (w.Bits[i] | isWide) & hasPoint; set != 0; set &= set - 1 {
			bit := set & -set
			index := point + bits.OnesCount64(hasPoint&(bit-1))
			if isWide&bit == 0 {
				s.ones = append(s.ones, int32(index))
			} else {
				s.add(index, &w.Wide[slot+bits.OnesCount64(isWide&(bit-1))])
			}
		}
		point += bits.OnesCount64(hasPoint)
		slot += bits.OnesCount64(isWide)
	}
	return &s
}

// addSelection adds the selected terms to total, or on an error nothing.
func addSelection[J, A any, PJ multiexp.Jacobian[J, A, fr.Element]](ctx context.Context, total PJ, points []A, s *selection) error {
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
