package derive

import (
	"context"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A step is the work between two checkpoints. It writes over nothing that it or a later step reads,
// so it can be taken again after a kill. A change to the steps needs a new backend.CheckpointVersion.
type step []task

// A task reports its cost as progress while it runs.
type task struct {
	cost int64
	run  func(ctx context.Context) error
}

func costOf(steps []step) (total int64) {
	for _, s := range steps {
		for _, t := range s {
			total += t.cost
		}
	}
	return total
}

// A phase takes each piece, or each tile, from one region through the pool to another.
type phase struct {
	part     func(i int) part
	from, to region
	work     func(i int) []task
}

func (d *derivation) phases(shifted r1cs.Bitmap) []phase {
	r, passes := d.regions(), newPasses(log2(d.rows), log2(d.poolRows()))
	ofB, ofC := d.pushes()
	return []phase{
		{d.piece, nowhere, r.rows, func(i int) []task { return []task{d.loadH(i), d.transform(passes.toH, i)} }},
		{d.tile, r.rows, r.h, d.join},

		{d.tile, r.h, r.l, func(i int) []task { return append([]task{d.keepRows(shifted, i)}, d.split(i)...) }},
		{d.piece, r.l, r.rows, func(i int) []task { return []task{d.transform(passes.toW, i)} }},
		{d.tile, r.rows, nowhere, func(i int) []task { return append(d.join(i), d.push(ofB, i)) }},

		{d.piece, nowhere, r.rows, func(i int) []task { return []task{d.loadH(i), d.transform(passes.toU, i)} }},
		{d.tile, r.rows, nowhere, func(i int) []task { return append(d.join(i), d.push(ofC, i)) }},
	}
}

// steps lists all the steps, for a run that skips the first few. With one piece the rows stay in
// the pool from phase to phase, which leaves three steps: H', L + BᵀW and L'.
func (d *derivation) steps(shifted r1cs.Bitmap, skipped int) (steps []step) {
	var next step
	whole, inPool := d.pieces == 1, false
	for _, p := range d.phases(shifted) {
		for i := range d.pieces {
			if p.from != nowhere && !inPool {
				next = append(next, d.load(p.from, p.part(i)))
			}
			next = append(next, p.work(i)...)
			if whole && p.to != nowhere && p.to != d.regions().h {
				inPool = true
				continue
			}
			if p.to != nowhere {
				next = append(next, d.save(p.to, p.part(i)))
			}
			steps, next = append(steps, next), nil
			inPool = whole && len(steps) > skipped
		}
	}
	return steps
}
