package gpu

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// A small card has no room for the quotient's second vector. With D = X d/dX, the quotient's values on the
// domain are (DA B + A DB - DC) / n. Only one of those derivatives needs a whole vector: the others are
// made one device.Part at a time in the scratch, and added to it. Each part evaluates the rows again.

// needsMoreParts reports whether the card is too small for the key as it is shaped.
func (s *shape) needsMoreParts(t *tuning) bool {
	if s.sys == nil || s.small || t.vram == 0 || s.needs.values>>(s.logParts+1) < t.minPartBytes {
		return false
	}
	return s.circuitBytes+s.needs.bytes()+t.reserve+s.worthParts > t.vram
}

// valuesInParts is quotientValues for a key with logParts.
func (r *run) valuesInParts() []device.Step {
	return slices.Concat(r.differentiate(r1cs.A, r.key.workspace.values), r.addProduct(shiftedA, r1cs.B, false))
}

// coefficientsInParts is quotientCoefficients for such a key. It takes seven transforms.
func (r *run) coefficientsInParts() ([]device.Step, device.Scalars) {
	k, ws, main := r.key, r.key.workspace, r.key.device.main
	// The values become -n^2 H, and the inverse transform adds a factor of n.
	interpolate := r.transformStep(func() {
		main.BitReverse(k.curve, ws.values, k.logDomain, k.curve.One())
		ws.tables.Inverse(main, ws.values, k.logDomain, false, 0)
	})
	steps := slices.Concat(r.differentiate(r1cs.C, ws.values), r.addProduct(r1cs.A, r1cs.B, true), r.addProduct(r1cs.B, r1cs.A, true))
	return append(steps, interpolate), device.Scalars{A: ws.values, Count: 1<<k.logDomain - 1, AScale: reciprocal(k.curve, -1, 3*k.logDomain)}
}

// addProduct returns the steps that subtract from values the product of the matrix `factor` and of n
// times the derivative of the matrix `other`. Without subtract they complete the product rule: they
// add that, after multiplying values by `other`.
func (r *run) addProduct(factor, other int, subtract bool) (steps []device.Step) {
	k, ws, main := r.key, r.key.workspace, r.key.device.main
	a, b := k.circuit.unpadded(factor), k.circuit.unpadded(other)
	for node := range 1 << k.logParts {
		part := device.Part{LogSize: k.logDomain - k.logParts, LogParts: k.logParts, Node: node}
		steps = append(steps, r.differentiatePart(b, part)...)
		for _, fold := range part.Folds(true) {
			if subtract {
				(*fr.Element)(&fold.Weight).Neg((*fr.Element)(&fold.Weight))
			}
			steps = append(steps, r.constraintSteps(a, fold.First, fold.First+fold.Count, func(in instanceRange, w device.Witness) {
				var multiplier device.Block // of ones
				if !subtract && node == 0 {
					multiplier = in.of(b)
				}
				main.FoldedProductRule(ws.values, ws.scratch, fold, in.of(a), multiplier, w)
			})...)
		}
	}
	return steps
}

// differentiatePart returns the steps that leave a part of a matrix's derivative in the scratch.
func (r *run) differentiatePart(matrix []device.Block, part device.Part) []device.Step {
	ws, main := r.key.workspace, r.key.device.main
	steps := []device.Step{{Issue: func() {
		r.trace.Kernels(main, "constraints", func() { main.Fill(ws.scratch, 0, device.ScalarBytes<<part.LogSize) })
	}}}
	for _, fold := range part.Folds(false) {
		steps = append(steps, r.constraintSteps(matrix, fold.First, fold.First+fold.Count, func(in instanceRange, w device.Witness) {
			main.FoldRows(ws.scratch, fold, in.of(matrix), w)
		})...)
	}
	return append(steps, r.transformStep(func() { ws.tables.DifferentiatePart(main, ws.scratch, part) }))
}

// matrixReads returns how often the quotient reads the witness.
func (s *shape) matrixReads() int {
	switch parts := 1 << s.logParts; {
	case parts == 1:
		return 3
	case s.spec.H == frontend.Derived:
		return 1 + 2*parts
	default:
		return 1 + 4*parts
	}
}
