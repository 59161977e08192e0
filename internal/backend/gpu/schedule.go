package gpu

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gpuwork"
	"github.com/kilnzk/kiln/internal/pippenger"
	"github.com/kilnzk/kiln/internal/r1cs"
)

var sectionNames = [backend.Sections]string{"h", "l", "a", "b1", "b2"}

// steps lists the kernels of a partition, in order.
func (r *run) steps() []gpuwork.Step {
	k := r.key
	work := slices.Concat(r.quotientSteps(), r.msmSteps(backend.H, r.quotientScalars()))
	for _, section := range querySections {
		work = append(work, r.msmSteps(section, gpuapi.Scalars{
			A: r.wide, Selection: k.circuit.wideScalars[section], Count: k.sys.Inputs + k.sys.WideAux, AScale: fr.One(),
		})...)
	}
	r.spreadStreamedSubsets(work)
	return slices.Concat(r.residentSubsetSteps(), work, []gpuwork.Step{r.subsetTotalStep()})
}

// quotientSteps takes six transforms. With AB - C = H (x^n - 1), and C of degree
// below n, AB modulo x^n + 1 is C - 2H. The steps leave the coefficients of n^3 AB
// modulo x^n + 1 in values, and those of n C in scratch.
func (r *run) quotientSteps() []gpuwork.Step {
	k, ws, main := r.key, r.key.workspace, r.key.device.main
	logSize := k.sys.LogDomain()
	// A butterfly takes about a twentieth of a point addition.
	cost := float64(logSize<<logSize) / 40
	transform := func(values gpuapi.Ptr, t gpuapi.Transform) gpuwork.Step {
		return gpuwork.Step{Cost: cost, Issue: func() { r.trace.Kernels(main, "ntt", func() { main.NTT(values, t) }) }}
	}
	interpolate := func(matrix int, values gpuapi.Ptr) gpuwork.Step {
		step := transform(values, ws.tables.Inverse(logSize, false))
		ntt := step.Issue
		step.Issue = func() {
			r.trace.Kernels(main, "constraints", func() {
				for _, block := range k.circuit.blocks[matrix] {
					main.Evaluate(values, logSize, block, r.wide, r.bits)
				}
			})
			ntt()
		}
		return step
	}
	toCoset, productFromCoset := ws.tables.Forward(logSize, true), ws.tables.Inverse(logSize, true)
	productFromCoset.Factors = ws.scratch
	return []gpuwork.Step{
		interpolate(r1cs.A, ws.values), transform(ws.values, toCoset),
		interpolate(r1cs.B, ws.scratch), transform(ws.scratch, toCoset),
		transform(ws.values, productFromCoset),
		interpolate(r1cs.C, ws.scratch),
	}
}

// quotientScalars is H = scratch / 2n - values / 2n^3.
func (r *run) quotientScalars() gpuapi.Scalars {
	ws, n := r.key.workspace, fr.NewElement(1<<r.key.sys.LogDomain())
	s := gpuapi.Scalars{A: ws.values, B: ws.scratch, Count: backend.H.Points(r.key.sys)}
	n.Inverse(&n)
	s.BScale = n
	s.BScale.Halve()
	s.AScale.Square(&n).Mul(&s.AScale, &s.BScale).Neg(&s.AScale)
	return s
}

func (r *run) msmSteps(section backend.Section, scalars gpuapi.Scalars) []gpuwork.Step {
	k, ws := r.key, r.key.workspace
	job := &pippenger.Job{
		Name: sectionNames[section], Plan: k.plans[section], Stream: k.device.main, Trace: &r.trace, Ring: &ws.main,
		Points: &k.points[section][widePart], Scalars: scalars, Prepared: ws.values, Scratch: ws.scratch, Sum: &r.sums[section],
	}
	return job.Steps()
}
