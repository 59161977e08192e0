package gpu

import (
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// shiftedA is the place of A - K among the matrices of a derived key, which needs no C.
const shiftedA = r1cs.C

// A circuit is a compiled system on the card. That of a solved key has only wideScalars and tables.
type circuit struct {
	// blocks lists, for each matrix, launches that together write every row of the
	// domain.
	blocks [3][]device.Block
	// These are the selections of each query. H has none.
	wideScalars            [snark.Sections]device.Ptr
	bitScalars, widePoints [snark.Sections]sharedSelection
	// tables are for a key that does not use its workspace's.
	tables device.Transforms
}

type sharedSelection struct {
	onHost selection
	onCard device.Ptr
}

// selected are the queries that have selections of their own. B2 shares those of B1.
var selected = []snark.Section{snark.L, snark.A, snark.B1}

// circuitBytes returns the memory that uploadCircuit fills.
func circuitBytes(sys *r1cs.System, form snark.Form) int {
	var p device.Packer
	packBlocks(&p, sys, form)
	for _, section := range selected {
		p.Take(selectionBytes(sys.Inputs + sys.WideAux))
		p.Take(selectionBytes(sys.Aux))
		p.Take(selectionBytes(form.Points(section, sys)))
	}
	return int(p.Next)
}

func uploadCircuit(stream device.Stream, memory device.Ptr, sys *r1cs.System, form snark.Form) *circuit {
	p := device.Packer{Stream: stream, Next: memory}
	put := func(s selection) sharedSelection { return sharedSelection{s, p.Put(device.Bytes(s))} }
	c := &circuit{blocks: packBlocks(&p, sys, form)}
	for _, section := range selected {
		q := query{sys, form, section}
		c.wideScalars[section] = put(q.wideScalars()).onCard
		c.bitScalars[section], c.widePoints[section] = put(q.bitScalars()), put(q.widePoints())
	}
	c.wideScalars[snark.B2], c.bitScalars[snark.B2], c.widePoints[snark.B2] = c.wideScalars[snark.B1], c.bitScalars[snark.B1], c.widePoints[snark.B1]
	return c
}

// instanceWords is an instance as the kernel reads it.
type instanceWords struct{ firstRow, firstInput, firstAux, firstWide uint32 }

func packBlocks(p *device.Packer, sys *r1cs.System, form snark.Form) (launches [3][]device.Block) {
	instances := make([][]instanceWords, len(sys.Blocks))
	imports := make([][]r1cs.Ref, len(sys.Blocks))
	for _, in := range sys.Instances {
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
		for m, matrix := range matricesOf(block, form) {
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

func matricesOf(block *r1cs.Block, form snark.Form) [3]r1cs.Matrix {
	matrices := block.Matrices
	if form == snark.Derived {
		matrices[shiftedA] = block.ShiftedA()
	}
	return matrices
}
