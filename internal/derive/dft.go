package derive

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gpuwork"
)

// Costs are in hundredths of a scalar multiplication: of an item of each kind of pass, and
// of reading or writing a point.
var itemCost = [...]int64{gpuapi.Weigh: 100, gpuapi.Twiddle: 100, gpuapi.Butterfly: 2, gpuapi.Rotate: 32}

const windowCost = 40

// dftPasses lists the passes of a DFT, without their pool. A weighted one first multiplies
// input j by -j/n².
func dftPasses(logSize int, weighted bool) (passes []gpuapi.DFTPass) {
	add := func(kind gpuapi.DFTPassKind, logBlock, items int, scalar fr.Element) {
		passes = append(passes, gpuapi.DFTPass{Kind: kind, LogSize: logSize, LogBlock: logBlock, Count: items, Scalar: scalar})
	}
	if weighted {
		scale := fr.NewElement(1 << (2 * logSize))
		add(gpuapi.Weigh, 0, 1<<logSize, *scale.Inverse(&scale).Neg(&scale))
	}
	for logBlock := 1; logBlock <= logSize; logBlock++ {
		size, blocks := 1<<logBlock, 1<<(logSize-logBlock)
		oddBlocks, root := (blocks+1)/3, gpuwork.RootOfUnity(logBlock+1)
		add(gpuapi.Twiddle, logBlock, oddBlocks*(size-2), *root.Inverse(&root))
		add(gpuapi.Butterfly, logBlock, blocks*size/2, fr.Element{})
		add(gpuapi.Rotate, logBlock, oddBlocks*size/2, fr.Element{})
	}
	return passes
}

func cost(passes []gpuapi.DFTPass) (total int64) {
	for _, pass := range passes {
		total += itemCost[pass.Kind] * int64(pass.Count)
	}
	return total
}

// transformH loads H into the pool and takes it through the passes. Each is cut into
// launches of a fraction of a second, between which the work can be cancelled.
func (d *derivation) transformH(ctx context.Context, passes []gpuapi.DFTPass, scalars sequence) error {
	for first := 0; first < d.rows; first += d.window {
		count := min(d.window, d.rows-first)
		if err := d.read(ctx, backend.H, first, count, scalars); err != nil {
			return err
		}
		d.stream.LoadPool(d.pool, d.affine, first, count, d.System.LogDomain())
	}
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
