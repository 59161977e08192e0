package derive

import (
	"github.com/kilnzk/kiln/internal/device"
)

// push adds Mᵀ·P to the variables' points, where M is one of the circuit's matrices and
// P the rows' points, which are in the pool. For each window, read leaves the
// variables' points in d.affine, and write takes the results from the pool. The host
// plans a window while the card and the files are busy with the one before.
func (d *derivation) push(matrix int, read, write func(first, count int) error) error {
	planner, planned := newPlanner(d.System, matrix, d.shape), make(chan []*batch, 1)
	go func() { planned <- planner.plan(0) }()
	for first := 0; first < d.variables; first += d.window {
		count, batches := min(d.window, d.variables-first), <-planned
		if next := first + d.window; next < d.variables {
			go func() { planned <- planner.plan(next) }()
		}
		if err := read(first, count); err != nil {
			return err
		}
		d.stream.LoadPool(d.pool, d.affine, d.rows, count, 0)
		for _, b := range batches {
			d.apply(b)
		}
		if err := write(first, count); err != nil {
			return err
		}
	}
	return nil
}

func (d *derivation) apply(b *batch) {
	if len(b.products) > 0 {
		d.stream.Upload(d.products, device.Bytes(b.products))
		d.stream.MultiplyInPool(d.pool, d.firstSpare(), d.products, len(b.products), d.coefficients)
	}
	d.stream.Upload(d.entries, device.Bytes(b.entries))
	for _, totals := range b.rounds {
		d.addUp(totals)
	}
}

func (d *derivation) addUp(totals []total) {
	if len(totals) > 0 {
		d.stream.Upload(d.totals, device.Bytes(totals))
		d.stream.AddInPool(d.pool, d.totals, len(totals), d.entries)
	}
}
