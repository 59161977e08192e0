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
	// starts has, for each of those blocks, the first row of each instance modulo the writing period. They ascend.
	starts [][]uint32
	// selections are by query. H has none.
	selections []selections
	// tables are the NTT's twiddles, if the key's curve is not workspaceCurve.
	tables device.Transforms
}

// unpadded returns a matrix's blocks without the last, whose rows are the domain's padding and all zero.
func (c *circuit) unpadded(matrix int) []device.Block {
	return c.blocks[matrix][:len(c.blocks[matrix])-1]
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
	packBlocks(&p, s.sys, s.spec.H, 1<<s.logDomain)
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
	c := packBlocks(&p, s.sys, s.spec.H, s.writingPeriod())
	c.selections = make([]selections, len(s.wide))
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

// packBlocks returns a circuit with only blocks and starts.
func packBlocks(p *device.Packer, sys *r1cs.System, basis frontend.Basis, period int) *circuit {
	c := &circuit{}
	if sys == nil {
		return c
	}
	instances := make([][]instanceWords, len(sys.Blocks))
	imports, starts := make([][]r1cs.Ref, len(sys.Blocks)), make([][]uint32, len(sys.Blocks))
	for _, in := range slices.SortedStableFunc(slices.Values(sys.Instances), func(a, b r1cs.Instance) int { return a.FirstRow%period - b.FirstRow%period }) {
		words := instanceWords{uint32(in.FirstRow), uint32(in.FirstInput), uint32(in.FirstAux), uint32(in.FirstWide)}
		instances[in.Block] = append(instances[in.Block], words)
		imports[in.Block] = append(imports[in.Block], in.Imports...)
		starts[in.Block] = append(starts[in.Block], uint32(in.FirstRow%period))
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
			c.blocks[m] = append(c.blocks[m], launch)
		}
		c.starts = append(c.starts, starts[i])
	}
	padding := device.Block{
		Instances: p.Put(device.Bytes([]instanceWords{{firstRow: uint32(sys.Rows)}})),
		Rows:      1<<sys.LogDomain() - sys.Rows, InstanceCount: 1,
	}
	for m := range c.blocks {
		c.blocks[m] = append(c.blocks[m], padding)
	}
	c.starts = append(c.starts, []uint32{uint32(sys.Rows % period)})
	return c
}

// writingPeriod gives the order in which the card evaluates instances: that of their first rows, modulo
// the period. Where rows are written at the reversal of their index, those a quarter of the domain apart
// share a cache line. Written at about the same time, they reach memory together.
func (s *shape) writingPeriod() int {
	if s.spec.H == frontend.Derived || s.logParts > 0 {
		return 1 << s.logDomain
	}
	return max(1, 1<<s.logDomain/4)
}

func matricesOf(block *r1cs.Block, basis frontend.Basis) [3]r1cs.Matrix {
	matrices := block.Matrices
	if basis == frontend.Derived {
		matrices[shiftedA] = block.ShiftedA()
	}
	return matrices
}
