package gpu

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

var sectionNames = [snark.Sections]string{"h", "l", "a", "b1", "b2"}

// steps lists the kernels of a partition, in order.
func (r *run) steps() []device.Step {
	k := r.key
	quotient := r.quotientCoefficients
	if k.form != snark.Plain {
		quotient = r.quotientValues
	}
	work, scalars := quotient()
	work = append(work, r.msmSteps(snark.H, scalars)...)
	for _, section := range r.queries {
		work = append(work, r.msmSteps(section, device.Scalars{
			A: r.wide, Selection: k.circuit.wideScalars[section], Count: k.sys.Inputs + k.sys.WideAux, AScale: fr.One(),
		})...)
	}
	r.spreadStreamedSubsets(work)
	return slices.Concat(r.residentSubsetSteps(), work, []device.Step{r.subsetTotalStep()})
}

func (r *run) msmSteps(section snark.Section, scalars device.Scalars) []device.Step {
	k, ws := r.key, r.key.workspace
	job := &device.MSMJob{
		Name: sectionNames[section], Stream: k.device.main, Trace: &r.trace, Ring: &ws.main,
		Points: &k.points[section][widePart], Scalars: scalars, Prepared: ws.values, Scratch: ws.scratch, Sum: &r.sums[section],
	}
	return k.plans[section].Steps(job)
}
