package gpu

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// quotient returns the scalars of H, and the steps that compute them.
func (r *run) quotient() (steps []device.Step, scalars device.Scalars) {
	k := r.key
	switch derived := k.spec.H == frontend.Derived; {
	case derived && k.logParts > 0:
		return r.valuesInParts(), r.derivedScalars()
	case derived:
		return r.quotientValues(), r.derivedScalars()
	case k.logParts > 0:
		steps, scalars = r.coefficientsInParts()
	default:
		steps, scalars = r.quotientCoefficients(cmp.Or(k.circuit.tables, k.workspace.tables))
	}
	if k.spec.H == frontend.ReversedCoefficients {
		steps = append(steps, r.transformStep(func() {
			if k.device.main.BitReverse(k.curve, scalars.A, k.logDomain, k.curve.One()); scalars.B != 0 {
				k.device.main.BitReverse(k.curve, scalars.B, k.logDomain, k.curve.One())
			}
		}))
	}
	return steps, scalars
}

// quotientCoefficients takes six transforms. With AB - C = H (x^n - 1), and C of degree
// below n, AB modulo x^n + 1 is C - 2H. The steps leave the coefficients of n^3 AB modulo x^n + 1
// in values, and those of n C in scratch, so H is scratch / 2n - values / 2n^3.
func (r *run) quotientCoefficients(tables device.Transforms) ([]device.Step, device.Scalars) {
	ws, main, logSize := r.key.workspace, r.key.device.main, r.key.logDomain
	interpolate := func(matrix int, values device.Ptr) []device.Step {
		return r.fillRowsThen(matrix, values, logSize, r.transformStep(func() { tables.Inverse(main, values, logSize, false, 0) }))
	}
	toCoset := func(values device.Ptr) device.Step {
		return r.transformStep(func() { tables.Forward(main, values, logSize, true) })
	}
	fromCoset := r.transformStep(func() { tables.Inverse(main, ws.values, logSize, true, ws.scratch) })
	steps := slices.Concat(
		append(interpolate(r1cs.A, ws.values), toCoset(ws.values)),
		append(interpolate(r1cs.B, ws.scratch), toCoset(ws.scratch), fromCoset),
		interpolate(r1cs.C, ws.scratch))
	return steps, device.Scalars{
		A: ws.values, B: ws.scratch, Count: 1<<logSize - 1,
		AScale: reciprocal(r.key.curve, -2, 3*logSize), BScale: reciprocal(r.key.curve, 2, logSize),
	}
}

// quotientValues is quotientCoefficients for a derived key; see snark.Derived. The steps
// leave n DA in values and n DB in scratch, and then n (DA B + (A - K) DB) in values. They
// evaluate the rows a second time for that, which spares two more buffers.
func (r *run) quotientValues() []device.Step {
	ws := r.key.workspace
	return slices.Concat(r.differentiate(r1cs.A, ws.values), r.differentiate(r1cs.B, ws.scratch), r.productRule())
}

func (r *run) derivedScalars() device.Scalars {
	return device.Scalars{A: r.key.workspace.values, Count: r.key.sys.Rows, AScale: reciprocal(r.key.curve, 1, 3*r.key.logDomain)}
}

// differentiate returns the steps that leave n times a matrix's derivative in values.
func (r *run) differentiate(matrix int, values device.Ptr) []device.Step {
	k := r.key
	return r.fillRowsThen(matrix, values, 0, r.transformStep(func() { k.workspace.tables.Differentiate(k.device.main, values, k.logDomain) }))
}

func (r *run) transformStep(enqueue func()) device.Step {
	return device.Step{Issue: func() { r.trace.Kernels(r.key.device.main, "ntt", enqueue) }}
}

// reciprocal returns 1 / (factor * 2^shift).
func reciprocal(curve device.Curve, factor int64, shift int) device.Scalar {
	return curve.Inverse(curve.Scalar(new(big.Int).Lsh(big.NewInt(factor), uint(shift))))
}
