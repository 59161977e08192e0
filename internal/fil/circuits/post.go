package circuits

import (
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/synth"
)

// PoSt defines a partition of a WindowPoSt, or a WinningPoSt: each sector's leaves
// are in the tree R that its comm_r commits to. The caller has already padded a
// short partition, or unrolled a WinningPoSt.
func PoSt(c fil.Circuit, sectors []vanilla.PoStSector) synth.Definition {
	shape := c.PoSt()
	return func(b *synth.Builder) {
		requireCount(b, "sectors", len(sectors), shape.Sectors)
		b.Repeat("sector", len(sectors), func(b *synth.Builder, i int) {
			sector := &sectors[i]
			requireCount(b, "paths for a sector", len(sector.Paths), shape.Challenges)
			commRLast, commC := b.Num(sector.CommRLast), b.Num(sector.CommC)
			assertCommR(b, public(b, sector.CommR), commC, commRLast)
			for j := range sector.Paths {
				proof := &sector.Paths[j]
				include(b, "path", synth.PoseidonTree, b.Num(proof.Leaf), proof, commRLast)
			}
		})
	}
}
