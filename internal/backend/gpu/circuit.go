package gpu

import (
	"slices"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/ntt"
)

// shiftedA is the place of A - K among the matrices of a derived key, which needs no C.
const shiftedA = r1cs.C

// A circuit is the part of a key that is never evicted from the card.
type circuit struct {
	// blocks lists, for each matrix, the blocks of constraints whose kernels together write every row of
	// the domain. It is empty if the rows come with the witness.
	blocks [3][]device.Block
	// selections are by query. H has none.
	selections []selections
	// tables are the NTT's twiddles, if the key's curve is not workspaceCurve.
	tables device.Transforms
}

// selections are what the methods of a query's density return. A query without bit variables has only wideScalars.
type selections struct {
	wideScalars            device.Ptr
	bitScalars, widePoints sharedSelection
}

type sharedSelection struct {
	onHost selection
	onCard device.Ptr
}

// measureCircuit returns the memory that uploadCircuit fills, and what it keeps on the host.
func (s *shape) measureCircuit(card device.Card) (onCard, onHost int) {
	var p device.Packer
	packBlocks(&p, s.sys, s.spec.H)
	for query := hQuery + 1; query < len(s.wide); query++ {
		if firstWithSameDensity(s.spec, query) != query {
			continue
		}
		if p.Take(selectionBytes(s.scalars)); s.bits[query].count > 0 {
			p.Take(selectionBytes(s.bitCount))
			p.Take(selectionBytes(s.points(query)))
			onHost += selectionBytes(s.bitCount) + selectionBytes(s.points(query))
		}
	}
	if s.curve != workspaceCurve {
		p.Take(ntt.Planner(card).TableBytes(s.curve, s.logDomain))
	}
	return int(p.Next), onHost
}

func (s *shape) uploadCircuit(card device.Card, stream device.Stream, memory device.Ptr) *circuit {
	p := device.Packer{Stream: stream, Next: memory}
	put := func(s selection) sharedSelection { return sharedSelection{s, p.Put(device.Bytes(s))} }
	c := &circuit{blocks: packBlocks(&p, s.sys, s.spec.H), selections: make([]selections, len(s.wide))}
	for query := hQuery + 1; query < len(s.wide); query++ {
		own, d := &c.selections[query], densityOf(s.spec, query)
		if alike := firstWithSameDensity(s.spec, query); alike != query {
			*own = c.selections[alike]
		} else if own.wideScalars = put(d.wideScalars()).onCard; s.bits[query].count > 0 {
			own.bitScalars, own.widePoints = put(d.bitScalars()), put(d.widePoints())
		}
	}
	if s.curve != workspaceCurve {
		c.tables = ntt.Planner(card).Tabulate(stream, s.curve, p.Next, s.logDomain)
	}
	return c
}

// instanceWords is an instance as the kernel reads it.
type instanceWords struct{ firstRow, firstInput, firstAux, firstWide uint32 }

// untabulatedRowCost is the time that a row without a truth table takes, in rows that have one.
const untabulatedRowCost = 64

func packBlocks(p *device.Packer, sys *r1cs.System, basis frontend.Basis) (launches [3][]device.Block) {
	if sys == nil {
		return launches
	}
	instances := make([][]instanceWords, len(sys.Blocks))
	imports := make([][]r1cs.Ref, len(sys.Blocks))
	for _, in := range inOrderOfWriting(sys, basis) {
		words := instanceWords{uint32(in.FirstRow), uint32(in.FirstInput), uint32(in.FirstAux), uint32(in.FirstWide)}
		instances[in.Block] = append(instances[in.Block], words)
		imports[in.Block] = append(imports[in.Block], in.Imports...)
	}
	coefficients := p.Put(device.Bytes(sys.Coefficients))
	for i := range sys.Blocks {
		block := &sys.Blocks[i]
		if block.Rows == 0 || len(instances[i]) == 0 {
			continue
		}
		launch := device.Block{
			Instances: p.Put(device.Bytes(instances[i])), Imports: p.Put(device.Bytes(imports[i])), Coefficients: coefficients,
			Rows: block.Rows, InstanceCount: len(instances[i]), ImportCount: len(imports[i]) / len(instances[i]),
		}
		matrices := matricesOf(block, basis)
		tabulated := r1cs.Tabulate(matrices, sys.Coefficients, imports[i], len(instances[i]), block.Rows/untabulatedRowCost)
		if tabulated != nil {
			matrices, launch.OtherRows, launch.OtherCount = tabulated.Others, p.Put(device.Bytes(tabulated.OtherRows)), len(tabulated.OtherRows)
		}
		for m, matrix := range matrices {
			if tabulated != nil {
				launch.TruthTables = p.Put(device.Bytes(tabulated.Tables[m]))
			}
			launch.RowStart, launch.Terms = p.Put(device.Bytes(matrix.RowStart)), p.Put(device.Bytes(matrix.Terms))
			launches[m] = append(launches[m], launch)
		}
	}
	padding := device.Block{
		Instances: p.Put(device.Bytes([]instanceWords{{firstRow: uint32(sys.Rows)}})),
		Rows:      1<<sys.LogDomain() - sys.Rows, InstanceCount: 1,
	}
	for m := range launches {
		launches[m] = append(launches[m], padding)
	}
	return launches
}

// inOrderOfWriting returns the instances in the order in which the card evaluates them. Unless the key
// is derived, rows are written at the reversal of their index, and those a quarter of the domain apart
// share a cache line. Written at about the same time, they reach memory together.
func inOrderOfWriting(sys *r1cs.System, basis frontend.Basis) []r1cs.Instance {
	if basis == frontend.Derived {
		return sys.Instances
	}
	quarter := max(1, 1<<sys.LogDomain()/4)
	return slices.SortedStableFunc(slices.Values(sys.Instances), func(a, b r1cs.Instance) int { return a.FirstRow%quarter - b.FirstRow%quarter })
}

func matricesOf(block *r1cs.Block, basis frontend.Basis) [3]r1cs.Matrix {
	matrices := block.Matrices
	if basis == frontend.Derived {
		matrices[shiftedA] = block.ShiftedA()
	}
	return matrices
}
