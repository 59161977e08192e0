package derive

import (
	"context"
	"math/bits"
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

// passLists have the passes that a piece takes, without their pool.
type passLists struct {
	toH, toU []device.DFTPass // from H, in bit-reversed order
	toW      []device.DFTPass // from K∘H' once it is split, in natural order
}

func newPasses(logDomain, logPiece int) passLists {
	permute := func(kind device.DFTPassKind) []device.DFTPass {
		return []device.DFTPass{{Kind: kind, LogSize: logPiece, Count: 1 << logPiece}}
	}
	weigh := func(scalar fr.Element) []device.DFTPass {
		return []device.DFTPass{{Kind: device.Weigh, LogSize: logDomain, Count: 1 << logPiece, Scalar: scalar}}
	}
	dft, mirror, reverse := dftPasses(logPiece), permute(device.Mirror), permute(device.Reverse)
	n := fr.NewElement(1 << logDomain)
	overSquare := power(n, -2)
	return passLists{
		toH: dft,
		toU: slices.Concat(weigh(*overSquare.Neg(&overSquare)), dft),
		// A DFT by the inverse root, of mirrored inputs, is one by the root itself.
		toW: slices.Concat(mirror, reverse, dft, reverse, weigh(power(n, -3)), dft),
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

// loadH loads the inputs of a piece: its share of H in bit-reversed order.
func (d *derivation) loadH(piece int) task {
	residue := int(bits.Reverse32(uint32(piece)) >> (32 - log2(d.pieces)))
	return d.eachWindow(d.piece(piece), func(ctx context.Context, w span) error {
		err := d.readPlain(ctx, snark.H, residue+w.place*d.pieces, w.count, d.pieces)
		d.stream.LoadPool(d.pool, d.affine, w.place, w.count, log2(d.poolRows()))
		return err
	})
}

// keepRows replaces all of a tile's rows but the kept ones with the identity, which is an empty total.
func (d *derivation) keepRows(kept r1cs.Bitmap, tile int) task {
	return d.eachWindow(d.tile(tile), func(ctx context.Context, w span) error {
		totals := make([]total, 0, w.count)
		for i := range w.count {
			if !kept.Get(w.row + i) {
				totals = append(totals, total{dst: uint32(w.place + i)})
			}
		}
		d.addUp(totals)
		return d.finish(ctx, windowCost*int64(w.count))
	})
}

// transform takes the pool, which has the given piece, through the passes. Each is cut into
// launches of a fraction of a second, between which the work can be cancelled.
func (d *derivation) transform(passes []device.DFTPass, piece int) task {
	return task{cost(passes), func(ctx context.Context) error {
		launchItems := 4 * d.window
		for _, pass := range passes {
			// A weight depends on the point's place in the whole domain, so that pass is given the
			// piece's items of an array that would start before the pool.
			if pass.Kind == device.Weigh {
				pass.First = piece * d.poolRows()
			}
			end := pass.First + pass.Count
			for pass.Points = d.inPool(-pass.First); pass.First < end; pass.First += launchItems {
				pass.Count = min(launchItems, end-pass.First)
				d.stream.PointDFT(pass)
				if err := d.finish(ctx, itemCost[pass.Kind]*int64(pass.Count)); err != nil {
					return err
				}
			}
		}
		return nil
	}}
}
