package derive

import (
	"context"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// The outer levels of a DFT, those across pieces, are of radix 2. Each takes a multiplication for
// every other point, where split radix takes one for every third.

// join takes a tile through the last levels of a DFT by the inverse root, by decimation in time.
// Piece p must have been the transform of the inputs whose indexes, modulo the number of pieces,
// are p with its bits reversed.
func (d *derivation) join(tile int) []task { return d.outerLevels(tile, -1) }

// split takes a tile through the first levels of a DFT by the root itself, by decimation in
// frequency. The transform of piece p then has the outputs of those same indexes.
func (d *derivation) split(tile int) []task {
	tasks := d.outerLevels(tile, 1)
	slices.Reverse(tasks)
	return tasks
}

// outerLevels has each level's twiddles, by the root to the power of sign, and then its butterflies.
func (d *derivation) outerLevels(i, sign int) (tasks []task) {
	tile := d.tile(i)
	for half := 1; half < d.pieces; half *= 2 { // in pieces
		butterflies := device.DFTPass{Kind: device.Butterfly, LogSize: log2(d.poolRows()), LogBlock: log2(2 * half * tile.length), Count: d.poolRows() / 2}
		tasks = append(tasks, d.twiddle(tile, half*d.poolRows(), sign), d.transform([]device.DFTPass{butterflies}, 0))
	}
	return tasks
}

// twiddle multiplies row half + j of each block of 2·half rows by w^(sign·j), for w the block's root.
func (d *derivation) twiddle(tile part, half, sign int) task {
	twiddles := geometric(fr.One(), power(fr.Element(device.BLS12381.RootOfUnity(log2(2*half))), sign))
	return task{itemCost[device.Twiddle] * int64(d.poolRows()/2), func(ctx context.Context) error {
		products := make([]product, min(d.window, tile.length))
		for w := range d.windows(tile) {
			if w.row&half == 0 {
				continue
			}
			if err := d.uploadScalars(ctx, twiddles, w.row%half, w.count); err != nil {
				return err
			}
			for i := range w.count {
				products[i] = product{uint32(w.place + i), uint32(i)}
			}
			d.multiply(products[:w.count], d.scalars)
			d.stream.Copy(d.inPool(w.place), d.inPool(d.firstSpare()), w.count*device.PoolPointBytes)
			if err := d.finish(ctx, itemCost[device.Twiddle]*int64(w.count)); err != nil {
				return err
			}
		}
		return nil
	}}
}
