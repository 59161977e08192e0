package derive

import (
	"context"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
)

// pushIntoL adds to each variable's point of L its column of C times the rows' points,
// which are in the pool, and writes the result. The host plans a window while the card
// and the files are busy with the one before.
func (d *derivation) pushIntoL(ctx context.Context, identity *identityOfL) error {
	planner, planned := newPlanner(d.System, d.shape), make(chan []*batch, 1)
	go func() { planned <- planner.plan(0) }()
	d.stream.Upload(d.coefficients, gpuapi.Bytes(d.System.Coefficients))
	for first := 0; first < d.variables; first += d.window {
		count, batches := min(d.window, d.variables-first), <-planned
		if next := first + d.window; next < d.variables {
			go func() { planned <- planner.plan(next) }()
		}
		if err := d.read(ctx, backend.L, first, count, identity.plain); err != nil {
			return err
		}
		d.stream.LoadPool(d.pool, d.affine, d.rows, count, 0)
		for _, b := range batches {
			d.apply(b)
		}
		if err := d.write(ctx, d.rows, first, count, identity.derived); err != nil {
			return err
		}
	}
	return nil
}

func (d *derivation) apply(b *batch) {
	if len(b.products) > 0 {
		d.stream.Upload(d.products, gpuapi.Bytes(b.products))
		d.stream.MultiplyInPool(d.pool, d.firstSpare(), d.products, len(b.products), d.coefficients)
	}
	d.stream.Upload(d.entries, gpuapi.Bytes(b.entries))
	for _, totals := range b.rounds {
		d.stream.Upload(d.totals, gpuapi.Bytes(totals))
		d.stream.AddInPool(d.pool, d.totals, len(totals), d.entries)
	}
}
