package derive

import (
	"context"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// Costs are in hundredths of a scalar multiplication: of an item of each kind of pass, and
// of reading or writing a point.
var itemCost = [...]int64{
	device.Mirror: 1, device.Reverse: 1, device.Weigh: 100, device.Twiddle: 100, device.Butterfly: 2, device.Rotate: 32,
}

const windowCost = 40

// passLists have all the passes of a derivation, without their pool.
type passLists struct {
	toH, toU []device.DFTPass // from H, in bit-reversed order
	toW      []device.DFTPass // from K∘H', in natural order
}

func newPasses(logSize int) passLists {
	overAll := func(kind device.DFTPassKind, scalar fr.Element) []device.DFTPass {
		return []device.DFTPass{{Kind: kind, LogSize: logSize, Count: 1 << logSize, Scalar: scalar}}
	}
	dft, mirror, reverse := dftPasses(logSize), overAll(device.Mirror, fr.Element{}), overAll(device.Reverse, fr.Element{})
	n := fr.NewElement(1 << logSize)
	overSquare := power(n, -2)
	return passLists{
		toH: dft,
		toU: slices.Concat(overAll(device.Weigh, *overSquare.Neg(&overSquare)), dft),
		// A DFT by the inverse root, of mirrored inputs, is one by the root itself.
		toW: slices.Concat(mirror, reverse, dft, reverse, overAll(device.Weigh, power(n, -3)), dft),
	}
}

// dftPasses lists the passes of a DFT by the inverse root, from bit-reversed order.
func dftPasses(logSize int) (passes []device.DFTPass) {
	add := func(kind device.DFTPassKind, logBlock, items int, scalar fr.Element) {
		passes = append(passes, device.DFTPass{Kind: kind, LogSize: logSize, LogBlock: logBlock, Count: items, Scalar: scalar})
	}
	for logBlock := 1; logBlock <= logSize; logBlock++ {
		size, blocks := 1<<logBlock, 1<<(logSize-logBlock)
		oddBlocks, root := (blocks+1)/3, fr.Element(device.BLS12381.RootOfUnity(logBlock+1))
		add(device.Twiddle, logBlock, oddBlocks*(size-2), *root.Inverse(&root))
		add(device.Butterfly, logBlock, blocks*size/2, fr.Element{})
		add(device.Rotate, logBlock, oddBlocks*size/2, fr.Element{})
	}
	return passes
}

func cost(passes []device.DFTPass) (total int64) {
	for _, pass := range passes {
		total += itemCost[pass.Kind] * int64(pass.Count)
	}
	return total
}

// transformH loads H into the pool and takes it through the passes.
func (d *derivation) transformH(ctx context.Context, passes []device.DFTPass, scalars sequence) error {
	for first := 0; first < d.rows; first += d.window {
		count := min(d.window, d.rows-first)
		if err := d.read(ctx, snark.H, first, count, scalars); err != nil {
			return err
		}
		d.stream.LoadPool(d.pool, d.affine, first, count, d.System.LogDomain())
	}
	return d.transform(ctx, passes)
}

// keepRows gives the pool's rows to the checker, and then replaces all but the kept ones
// with the identity, which is an empty total.
func (d *derivation) keepRows(ctx context.Context, kept r1cs.Bitmap, scalars sequence) error {
	totals := make([]total, 0, d.window)
	for first := 0; first < d.rows; first += d.window {
		count := min(d.window, d.rows-first)
		d.store(first, count)
		if err := d.check.add(ctx, first, count, scalars); err != nil {
			return err
		}
		totals = totals[:0]
		for row := first; row < first+count; row++ {
			if !kept.Get(row) {
				totals = append(totals, total{dst: uint32(row)})
			}
		}
		d.addUp(totals)
		if err := d.finish(ctx, windowCost*int64(count)); err != nil {
			return err
		}
	}
	return nil
}

// transform takes the pool through the passes. Each is cut into launches of a fraction of
// a second, between which the work can be cancelled.
func (d *derivation) transform(ctx context.Context, passes []device.DFTPass) error {
	launchItems := 4 * d.window
	for _, pass := range passes {
		items := pass.Count
		for pass.Points = d.pool; pass.First < items; pass.First += launchItems {
			pass.Count = min(launchItems, items-pass.First)
			d.stream.PointDFT(pass)
			if err := d.finish(ctx, itemCost[pass.Kind]*int64(pass.Count)); err != nil {
				return err
			}
		}
	}
	return nil
}
