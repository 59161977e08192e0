package gpu

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

var sectionNames = [snark.Sections]string{"h", "l", "a", "b1", "b2"}

// steps lists a partition's own kernels, in order.
func (r *run) steps() []device.Step {
	k := r.key
	if k.solved != nil {
		return r.solvedSteps()
	}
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
	return work
}

func (r *run) msmSteps(section snark.Section, scalars device.Scalars) []device.Step {
	k, ws, a := r.key, r.key.workspace, &r.key.wide[section]
	job := &device.MSMJob{
		Name: sectionNames[section], Stream: k.device.main, Trace: &r.trace,
		Points: a.address, Scalars: scalars, Prepared: ws.values, Scratch: ws.scratch, Sum: &r.sums[section],
	}
	if k.solved != nil {
		job.Name = solved.SectionNames[section]
	}
	if a.filled == a.count {
		return a.resident.Steps(job)
	}
	job.Feed = (&feed{key: k, array: a, ring: ws.scratch.Add(k.ringOffset()), uploader: ws.mainUploader, trace: &r.trace}).chunk
	job.Disposable = a.held == 0
	return a.streamed.Steps(job)
}
