package gpu

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// quotientCoefficients returns the scalars of a plain key's H, and the steps that make
// them in six transforms. With AB - C = H (x^n - 1), and C of degree below n, AB modulo
// x^n + 1 is C - 2H. The steps leave the coefficients of n^3 AB modulo x^n + 1 in values,
// and those of n C in scratch, so H is scratch / 2n - values / 2n^3.
func (r *run) quotientCoefficients() ([]device.Step, device.Scalars) {
	ws, main, logSize := r.key.workspace, r.key.device.main, r.key.sys.LogDomain()
	interpolate := func(matrix int, values device.Ptr) device.Step {
		return r.afterEvaluating(matrix, values, logSize, r.transformStep(func() { ws.tables.Inverse(main, values, logSize, false, 0) }))
	}
	toCoset := func(values device.Ptr) device.Step {
		return r.transformStep(func() { ws.tables.Forward(main, values, logSize, true) })
	}

	aScale, bScale := sizeToThe(-3, logSize), sizeToThe(-1, logSize)
	aScale.Neg(&aScale).Halve()
	bScale.Halve()
	s := device.Scalars{A: ws.values, B: ws.scratch, Count: 1<<logSize - 1, AScale: aScale, BScale: bScale}
	return []device.Step{
		interpolate(r1cs.A, ws.values), toCoset(ws.values),
		interpolate(r1cs.B, ws.scratch), toCoset(ws.scratch),
		r.transformStep(func() { ws.tables.Inverse(main, ws.values, logSize, true, ws.scratch) }),
		interpolate(r1cs.C, ws.scratch),
	}, s
}

// quotientValues is quotientCoefficients for a derived key; see snark.Derived. The steps
// leave n DA in values and n DB in scratch, and then n (DA B + (A - K) DB) in values. They
// evaluate the rows a second time for that, which spares two more buffers.
func (r *run) quotientValues() ([]device.Step, device.Scalars) {
	ws, main, logSize := r.key.workspace, r.key.device.main, r.key.sys.LogDomain()
	differentiate := func(matrix int, values device.Ptr) device.Step {
		return r.afterEvaluating(matrix, values, 0, r.transformStep(func() { ws.tables.Differentiate(main, values, logSize) }))
	}
	productRule := device.Step{Issue: func() {
		r.trace.Kernels(main, "constraints", func() {
			blocks := &r.key.circuit.blocks
			for i, a := range blocks[shiftedA] {
				main.ProductRule(ws.values, ws.scratch, a, blocks[r1cs.B][i], r.wide, r.bits)
			}
		})
	}}
	return []device.Step{differentiate(r1cs.A, ws.values), differentiate(r1cs.B, ws.scratch), productRule},
		device.Scalars{A: ws.values, Count: 1 << logSize, AScale: sizeToThe(-3, logSize)}
}

func (r *run) transformStep(enqueue func()) device.Step {
	return device.Step{Issue: func() { r.trace.Kernels(r.key.device.main, "ntt", enqueue) }}
}

// afterEvaluating has a step begin by filling values with the rows of a matrix.
func (r *run) afterEvaluating(matrix int, values device.Ptr, reversal int, step device.Step) device.Step {
	main, rest := r.key.device.main, step.Issue
	step.Issue = func() {
		r.trace.Kernels(main, "constraints", func() {
			for _, block := range r.key.circuit.blocks[matrix] {
				main.Evaluate(values, reversal, block, r.wide, r.bits)
			}
		})
		rest()
	}
	return step
}

// sizeToThe returns a power of 2^logSize.
func sizeToThe(exponent int64, logSize int) fr.Element {
	size := fr.NewElement(1 << logSize)
	return *size.Exp(size, big.NewInt(exponent))
}
