package cpu

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// newSolvedRun is newRun for a solved key.
func newSolvedRun(k *key, w *solved.Witness, batch int) *run {
	r := &run{key: k}
	for _, section := range []snark.Section{snark.L, snark.A, snark.B2} {
		r.planSolvedSum(section, w.Wires, batch)
	}
	r.planSolvedSum(solved.Knowledge, w.Committed, batch)
	r.firstInWorkspace = len(r.steps)

	a, b, c := device.Bytes(k.a), device.Bytes(k.b), device.Bytes(k.c)
	r.add("constraints", func(context.Context) error {
		k.owner, r.solvedSums[snark.H] = r, device.Sum{}
		clear(a[copy(a, w.A):])
		clear(b[copy(b, w.B):])
		clear(c[copy(c, w.C):])
		return nil
	})
	for _, transform := range solvedQuotientSteps(k.solved, a, b, c) {
		r.add("ntt", func(context.Context) error { transform(); return nil })
	}
	r.planSolvedSum(snark.H, a[:len(a)-device.ScalarBytes], batch)
	return r
}

func solvedQuotientSteps(k *solved.Key, a, b, c []byte) []func() {
	if k.Curve == device.BN254 {
		view := device.Values[bn254fr.Element]
		return quotientSteps(bn254Domain(1<<k.LogDomain), bn254fr.Vector(view(a)), view(b), view(c), k.ReversedH)
	}
	view := device.Values[fr.Element]
	return quotientSteps(blsDomain(1<<k.LogDomain), fr.Vector(view(a)), view(b), view(c), k.ReversedH)
}

// planSolvedSum adds the steps of a section, over those of the scalars that it has points for.
func (r *run) planSolvedSum(section snark.Section, scalarBytes []byte, batch int) {
	k, scalars := r.key.solved, device.Values[device.Scalar](scalarBytes)
	q, firstPoint := k.Query(section), 0
	for first := 0; first < len(scalars); first += batch {
		end := min(first+batch, len(scalars))
		points, count := q.Points[firstPoint*k.PointBytes(section):], end-first
		var dense r1cs.Bitmap
		if q.Wires != nil {
			dense = q.Wires[first/64 : (end+63)/64]
			count = dense.Count()
		}
		firstPoint += count
		r.add("msm-"+solved.SectionNames[section], func(ctx context.Context) error {
			part := scalars[first:end]
			if count < len(part) {
				part = gather(part, dense, count)
			}
			return addProducts(ctx, k.Group(section), &r.solvedSums[section], points, device.Bytes(part), 0)
		})
	}
}

func gather(scalars []device.Scalar, dense r1cs.Bitmap, count int) []device.Scalar {
	kept := make([]device.Scalar, 0, count)
	for i := range scalars {
		if dense.Get(i) {
			kept = append(kept, scalars[i])
		}
	}
	return kept
}

func (r *run) CollectSolved() (solved.Sums, error) {
	if r.next < len(r.steps) {
		return solved.Sums{}, errUnfinished
	}
	return r.key.solved.Sums(&r.solvedSums), nil
}
