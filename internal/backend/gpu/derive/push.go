package derive

import (
	"context"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// A push adds Mᵀ·P to the variables' points, where M is one of the circuit's matrices and
// P the rows' points. Each tile visits the windows of variables that its rows may mention.
type push struct {
	planner *planner
	visits  [][]visit // by tile
}

// A visit moves a window of variables from one region to another.
type visit struct {
	first, count int
	from, to     region
}

// pushes returns those of B and C. A window starts in the plain key, and then alternates between
// two regions in such a way that its last visit leaves it in L'.
func (d *derivation) pushes() (ofB, ofC push) {
	ofB = push{newPlanner(d.System, r1cs.B, d.shape), make([][]visit, d.pieces)}
	ofC = push{newPlanner(d.System, r1cs.C, d.shape), make([][]visit, d.pieces)}
	r := d.regions()
	for first := 0; first < d.variables; first += d.window {
		var lists []*[]visit
		for _, p := range []push{ofB, ofC} {
			for _, tile := range p.planner.tilesOf(first) {
				lists = append(lists, &p.visits[tile])
			}
		}
		from := nowhere
		for i, list := range lists {
			to := [...]region{r.l, r.otherL}[(len(lists)-1-i)%2]
			*list, from = append(*list, visit{first, min(d.window, d.variables-first), from, to}), to
		}
	}
	return ofB, ofC
}

// push makes the visits of the tile that is in the pool. The host plans one while the card and the
// files are busy with the one before.
func (d *derivation) push(p push, tile int) (t task) {
	visits := p.visits[tile]
	for _, v := range visits {
		t.cost += 2 * windowCost * int64(v.count)
	}
	t.run = func(ctx context.Context) error {
		planned := make(chan []*batch, 1)
		plan := func(i int) {
			if i < len(visits) {
				go func() { planned <- p.planner.plan(visits[i].first, d.tile(tile)) }()
			}
		}
		plan(0)
		for i, v := range visits {
			batches := <-planned
			plan(i + 1)
			if err := d.visit(ctx, v, batches); err != nil {
				return err
			}
		}
		return nil
	}
	return t
}

func (d *derivation) visit(ctx context.Context, v visit, batches []*batch) (err error) {
	if v.from == nowhere {
		err = d.readPlain(ctx, snark.L, v.first, v.count, 1)
	} else {
		err = d.read(ctx, v.from, v.first, v.count, nil)
	}
	if err != nil {
		return err
	}
	d.stream.LoadPool(d.pool, d.affine, d.poolRows(), v.count, 0)
	for _, b := range batches {
		d.apply(b)
	}
	return d.write(ctx, v.to, span{v.first, d.poolRows(), v.count})
}

func (d *derivation) apply(b *batch) {
	d.multiply(b.products, d.coefficients)
	d.stream.Upload(d.entries, device.Bytes(b.entries))
	for _, totals := range b.rounds {
		d.addUp(totals)
	}
}

// multiply leaves the products in the pool's spare points.
func (d *derivation) multiply(products []product, coefficients device.Ptr) {
	if len(products) > 0 {
		d.stream.Upload(d.products, device.Bytes(products))
		d.stream.MultiplyInPool(d.pool, d.firstSpare(), d.products, len(products), coefficients)
	}
}

func (d *derivation) addUp(totals []total) {
	if len(totals) > 0 {
		d.stream.Upload(d.totals, device.Bytes(totals))
		d.stream.AddInPool(d.pool, d.totals, len(totals), d.entries)
	}
}
