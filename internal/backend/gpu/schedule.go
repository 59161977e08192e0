package gpu

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gpuwork"
	"github.com/kilnzk/kiln/internal/pippenger"
)

var sectionNames = [backend.Sections]string{"h", "l", "a", "b1", "b2"}

// steps lists the kernels of a partition, in order.
func (r *run) steps() []gpuwork.Step {
	k := r.key
	quotient := r.quotientCoefficients
	if k.form != backend.Plain {
		quotient = r.quotientValues
	}
	work, scalars := quotient()
	work = append(work, r.msmSteps(backend.H, scalars)...)
	for _, section := range r.queries {
		work = append(work, r.msmSteps(section, gpuapi.Scalars{
			A: r.wide, Selection: k.circuit.wideScalars[section], Count: k.sys.Inputs + k.sys.WideAux, AScale: fr.One(),
		})...)
	}
	r.spreadStreamedSubsets(work)
	return slices.Concat(r.residentSubsetSteps(), work, []gpuwork.Step{r.subsetTotalStep()})
}

func (r *run) msmSteps(section backend.Section, scalars gpuapi.Scalars) []gpuwork.Step {
	k, ws := r.key, r.key.workspace
	job := &pippenger.Job{
		Name: sectionNames[section], Plan: k.plans[section], Stream: k.device.main, Trace: &r.trace, Ring: &ws.main,
		Points: &k.points[section][widePart], Scalars: scalars, Prepared: ws.values, Scratch: ws.scratch, Sum: &r.sums[section],
	}
	return job.Steps()
}
