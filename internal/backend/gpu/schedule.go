package gpu

import "github.com/kilnzk/kiln/internal/device"

// steps lists a partition's own kernels, in order.
func (r *run) steps() (work []device.Step) {
	k := r.key
	for _, query := range r.queries {
		scalars := device.Scalars{A: r.wide, Selection: k.circuit.selections[query].wideScalars, Count: k.scalars, AScale: k.curve.One()}
		if query == hQuery && k.wide[hQuery].count > 0 {
			work, scalars = r.quotient()
		}
		work = append(work, r.msmSteps(query, scalars)...)
	}
	return work
}

func (r *run) msmSteps(query int, scalars device.Scalars) []device.Step {
	k, ws, a := r.key, r.key.workspace, &r.key.wide[query]
	job := &device.MSMJob{
		Name: k.spec.Queries[query].Name, Stream: k.device.main, Trace: &r.trace,
		Points: a.address, Scalars: scalars, Prepared: ws.values, Scratch: ws.scratch, Sum: &r.sums[query],
	}
	if a.filled == a.count {
		return a.resident.Steps(job)
	}
	job.Feed = (&feed{key: k, array: a, ring: ws.scratch.Add(k.ringOffset()), uploader: ws.mainUploader, trace: &r.trace}).chunk
	job.Disposable = a.held == 0
	return a.streamed.Steps(job)
}
