package gpu

import (
	"slices"
	"sort"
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
		steps = r.constraintSteps(blocks, 0, r.key.writingPeriod(), func(in instanceRange, w device.Witness) {
			r.key.device.main.Evaluate(values, reversal, in.of(blocks), w)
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
func (r *run) productRule() []device.Step {
	ws, a, b := r.key.workspace, r.key.circuit.unpadded(shiftedA), r.key.circuit.unpadded(r1cs.B)
	return r.constraintSteps(a, 0, r.key.sys.Rows, func(in instanceRange, w device.Witness) {
		r.key.device.main.ProductRule(ws.values, ws.scratch, in.of(a), in.of(b), w)
	})
}

// constraintSteps returns steps that launch a kernel on every instance of the blocks that has rows from
// first to end, modulo the writing period. That is one step if the witness is on the card. Otherwise a
// matrix of WindowPoSt takes up to 1 s over PCIe 5, for which an urgent partition must not wait.
func (r *run) constraintSteps(blocks []device.Block, first, end int, launch func(instanceRange, device.Witness)) (steps []device.Step) {
	k, stride := r.key, end-first
	if !r.onCard {
		stride = max(1, k.device.tuning.mappedRows*k.writingPeriod()>>k.logDomain)
	}
	for _, b := range batchInstances(blocks, k.circuit.starts, first, end, stride) {
		steps = append(steps, device.Step{Issue: func() {
			w := r.witnessFor(b.first, b.end)
			r.trace.Kernels(k.device.main, "constraints", func() {
				for _, in := range b.ranges {
					launch(in, w)
				}
			})
		}})
	}
	return steps
}

// witnessFor returns the witness for the instances that start within some rows. Kernels read host memory
// at a tenth of the link's speed, so it first uploads their own variables to the ring, if that is free.
func (r *run) witnessFor(first, end int) device.Witness {
	k, w := r.key, device.Witness{Wide: r.wide, Bits: r.bits}
	if r.onCard || !k.ringIsAlwaysFree() {
		return w
	}
	wideBefore := func(row int) int {
		instances := k.sys.Instances
		if i := sort.Search(len(instances), func(i int) bool { return instances[i].FirstRow >= row }); i < len(instances) {
			return instances[i].FirstWide
		}
		return k.scalars
	}
	w.Window, w.First = k.ring(), wideBefore(first)
	if w.Count = min(wideBefore(end)-w.First, 2*k.needs.wideChunk/device.ScalarBytes); w.Count > 0 {
		r.trace.Upload(k.device.main, "witness", w.Window, r.witness[w.First*device.ScalarBytes:][:w.Count*device.ScalarBytes])
	}
	return w
}

// An instanceRange is some instances of one of a matrix's blocks.
type instanceRange struct{ block, first, count int }

func (in instanceRange) of(blocks []device.Block) device.Block {
	b := blocks[in.block]
	b.Instances = b.Instances.Add(in.first * int(unsafe.Sizeof(instanceWords{})))
	b.Imports = b.Imports.Add(in.first * b.ImportCount * int(unsafe.Sizeof(r1cs.Ref(0))))
	b.InstanceCount = in.count
	return b
}

// A batch is the instances that start within some rows.
type batch struct {
	first, end int
	ranges     []instanceRange
}

// batchInstances divides the instances that have rows from first to end into batches, one for each
// `stride` rows in which any starts. The first batch also has those that start earlier.
func batchInstances(blocks []device.Block, starts [][]uint32, first, end, stride int) (batches []batch) {
	for row := first; row < end; row += stride {
		b := batch{first: row, end: min(row+stride, end)}
		for i, block := range blocks {
			from := row
			if row == first {
				from = max(0, min(row, row-block.Rows+1))
			}
			low, _ := slices.BinarySearch(starts[i], uint32(from))
			high, _ := slices.BinarySearch(starts[i], uint32(b.end))
			if low < high {
				b.ranges = append(b.ranges, instanceRange{i, low, high - low})
			}
		}
		if b.ranges != nil {
			batches = append(batches, b)
		}
	}
	return batches
}
