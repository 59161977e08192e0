package gpu

import (
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// shiftedA is the place of A - K among the matrices of a derived key, which needs no C.
const shiftedA = r1cs.C

// A circuit is a compiled system on the card.
type circuit struct {
	// blocks lists, for each matrix, launches that together write every row of the
	// domain.
	blocks [3][]device.Block
	// wideScalars and bitScalars are the selections of each query.
	wideScalars, bitScalars [snark.Sections]device.Ptr
	// bitRanks are the host's copies of bitScalars, which are needed only until the
	// key has been cut into pieces.
	bitRanks [snark.Sections]selection
}

// circuitBytes returns the memory that uploadCircuit fills.
func circuitBytes(sys *r1cs.System, form snark.Form) int {
	var p device.Packer
	packBlocks(&p, sys, form)
	// B1 and B2 share their selections.
	return int(p.Next) + 3*(device.Align(selectionBytes(sys.Inputs+sys.WideAux))+device.Align(selectionBytes(sys.Aux)))
}

func uploadCircuit(stream device.Stream, memory device.Ptr, sys *r1cs.System, form snark.Form) *circuit {
	p := device.Packer{Stream: stream, Next: memory}
	c := &circuit{blocks: packBlocks(&p, sys, form)}
	for _, section := range []snark.Section{snark.L, snark.A, snark.B1} {
		q := query{sys, form, section}
		c.bitRanks[section] = q.bitScalars()
		c.bitScalars[section] = p.Put(device.Bytes(c.bitRanks[section]))
		c.wideScalars[section] = p.Put(device.Bytes(q.wideScalars()))
	}
	c.bitRanks[snark.B2] = c.bitRanks[snark.B1]
	c.bitScalars[snark.B2] = c.bitScalars[snark.B1]
	c.wideScalars[snark.B2] = c.wideScalars[snark.B1]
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
	switch form {
	case snark.Derived:
		matrices[shiftedA] = block.ShiftedA()
	case snark.DerivedV1:
		matrices[shiftedA] = matrices[r1cs.A]
	}
	return matrices
}
