package gpu

import (
	"context"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
)

// A front end's matrices are one allocation. While a card lacks it, the host evaluates the rows.

// packMatrices lays the matrices out, and uploads them if the packer has a stream.
func packMatrices(p *device.Packer, m *frontend.Matrices) device.SparseMatrix {
	return device.SparseMatrix{Words: p.Put(device.Bytes(m.Words)), Starts: p.Put(device.Bytes(m.Starts)), Coefficients: p.Put(m.Coefficients), Rows: len(m.Starts)}
}

func matrixBytes(m *frontend.Matrices) int {
	var p device.Packer
	if m != nil {
		packMatrices(&p, m)
	}
	return int(p.Next)
}

// fillMatrices uploads the matrices if their allocation is new, and waits for that.
func (k *key) fillMatrices(stream device.Stream) error {
	b := &k.matrices
	if b.held == 0 || b.filled > 0 {
		return nil
	}
	packMatrices(&device.Packer{Stream: stream, Next: b.address}, k.spec.Matrices)
	if err := stream.Sync(); err != nil {
		return err
	}
	b.filled = 1
	return nil
}

// productSteps fill values with the rows of a matrix in bit-reversed order.
func (r *run) productSteps(matrix int, values device.Ptr) []device.Step {
	k, main := r.key, r.key.device.main
	if k.matrices.held == 0 || !r.onCard { // The kernel would cross PCIe for every term.
		return r.hostProductSteps(matrix, values)
	}
	onCard := packMatrices(&device.Packer{Next: k.matrices.address}, k.spec.Matrices)
	onCard.Which = matrix
	return []device.Step{{
		Await: func(func() error) error { return k.fillMatrices(main) },
		Issue: func() {
			r.trace.Kernels(main, "constraints", func() { main.SparseProduct(k.curve, values, k.logDomain, onCard, r.wide) })
		},
	}}
}

// hostProductSteps is productSteps with the host evaluating the rows, up to tuning.mappedRows in a step.
func (r *run) hostProductSteps(matrix int, values device.Ptr) (steps []device.Step) {
	k, main := r.key, r.key.device.main
	for first := 0; first < k.spec.Rows; first += k.device.tuning.mappedRows {
		size := min(k.device.tuning.mappedRows, k.spec.Rows-first) * device.ScalarBytes
		steps = append(steps, device.Step{Issue: func() {}, Await: func(func() error) error {
			if len(k.hostRows) < size {
				k.hostRows = make([]byte, size)
			}
			if err := k.spec.EvaluateRows(context.Background(), matrix, first, r.witness, k.hostRows[:size]); err != nil {
				return err
			}
			main.Upload(values.Add(first*device.ScalarBytes), k.hostRows[:size])
			return main.Sync()
		}})
	}
	return append(steps, device.Step{Issue: func() {
		r.trace.Kernels(main, "constraints", func() { r.padAndReverse(values, k.logDomain) })
	}})
}
