package gpu

import (
	"math"
	"unsafe"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// fillRowsThen returns steps that fill values with the rows of a matrix, and end with the kernels of the
// given step. Each row goes to its index with the low `reversal` bits reversed.
func (r *run) fillRowsThen(matrix int, values device.Ptr, reversal int, step device.Step) []device.Step {
	blocks := r.key.circuit.blocks[matrix]
	steps := []device.Step{{Issue: func() { r.copyRows(matrix, values, reversal) }}}
	if r.key.spec.Matrices != nil {
		steps = r.productSteps(matrix, values)
	} else if r.key.sys != nil {
		steps = r.constraintSteps(blocks, func(part instanceRange) {
			r.key.device.main.Evaluate(values, reversal, part.of(blocks), r.wide, r.bits)
		})
	}
	last := &steps[len(steps)-1]
	fill := last.Issue
	last.Issue = func() {
		fill()
		step.Issue()
	}
	return steps
}

// copyRows takes the rows of a matrix from the witness.
func (r *run) copyRows(matrix int, values device.Ptr, reversal int) {
	k, main, size := r.key, r.key.device.main, r.key.spec.Rows*device.ScalarBytes
	offset := k.scalars*device.ScalarBytes + matrix*size
	r.trace.Kernels(main, "constraints", func() {
		switch {
		case size == 0:
		case r.onCard:
			main.Copy(values, r.wide.Add(offset), size)
		default:
			main.Upload(values, r.witness[offset:][:size])
		}
		r.padAndReverse(values, reversal)
	})
}

// padAndReverse completes a matrix whose rows are at the start of values.
func (r *run) padAndReverse(values device.Ptr, reversal int) {
	k, main, size := r.key, r.key.device.main, r.key.spec.Rows*device.ScalarBytes
	if padding := device.ScalarBytes<<k.logDomain - size; padding > 0 {
		main.Fill(values.Add(size), 0, padding)
	}
	main.BitReverse(k.curve, values, reversal, k.curve.One())
}

// productRule returns the steps that turn DA in values and DB in scratch into DA B + (A - K) DB.
// They leave out the last block, the padding, which H has no points for.
func (r *run) productRule() []device.Step {
	ws, a, b := r.key.workspace, r.key.circuit.blocks[shiftedA], r.key.circuit.blocks[r1cs.B]
	return r.constraintSteps(a[:len(a)-1], func(part instanceRange) {
		r.key.device.main.ProductRule(ws.values, ws.scratch, part.of(a), part.of(b), r.wide, r.bits)
	})
}

// constraintSteps returns steps that launch a kernel on every instance of the blocks. That is one
// step if the witness is on the card. Over PCIe 5, a matrix of WindowPoSt takes up to 1 s, for
// which an urgent partition must not wait.
func (r *run) constraintSteps(blocks []device.Block, launch func(instanceRange)) (steps []device.Step) {
	d, rows := r.key.device, math.MaxInt
	if !r.onCard {
		rows = d.tuning.mappedRows
	}
	for _, batch := range batchInstances(blocks, rows) {
		steps = append(steps, device.Step{Issue: func() {
			r.trace.Kernels(d.main, "constraints", func() {
				for _, part := range batch {
					launch(part)
				}
			})
		}})
	}
	return steps
}

// An instanceRange is some instances of one of a matrix's blocks.
type instanceRange struct{ block, first, count int }

func (part instanceRange) of(blocks []device.Block) device.Block {
	b := blocks[part.block]
	b.Instances = b.Instances.Add(part.first * int(unsafe.Sizeof(instanceWords{})))
	b.Imports = b.Imports.Add(part.first * b.ImportCount * int(unsafe.Sizeof(r1cs.Ref(0))))
	b.InstanceCount = part.count
	return b
}

// batchInstances cuts the blocks' instances into batches of at most the given rows, or of one instance.
func batchInstances(blocks []device.Block, rows int) (batches [][]instanceRange) {
	left := 0
	for i, b := range blocks {
		for first := 0; first < b.InstanceCount; {
			if batches == nil || left < b.Rows {
				batches, left = append(batches, nil), rows
			}
			count := min(b.InstanceCount-first, max(1, left/max(1, b.Rows)))
			last := &batches[len(batches)-1]
			*last = append(*last, instanceRange{i, first, count})
			first, left = first+count, left-count*b.Rows
		}
	}
	return batches
}
