package gpu

import "github.com/kilnzk/kiln/internal/device"

// plan lists what is left of a partition's own kernels, in order.
func (r *run) plan() {
	k := r.key
	r.runner = stepList{Runner: device.Runner{Stream: k.device.main, Trace: &r.trace, Results: r.results, Steps: r.copyStepsForRun()}}
	for _, query := range r.queries {
		r.runner.add(&r.sums[query], k.wide[query].count, func(skip int, sums []device.Sum) (steps []device.Step) {
			scalars := device.Scalars{A: r.wide, Selection: k.circuit.selections[query].wideScalars, Count: k.scalars, AScale: k.curve.One()}
			if query == hQuery {
				steps, scalars = r.quotient()
			}
			return append(steps, r.msmSteps(query, scalars, skip, &sums[0])...)
		})
	}
}

func (r *run) msmSteps(query int, scalars device.Scalars, skip int, sum *device.Sum) []device.Step {
	k, ws, a := r.key, r.key.workspace, &r.key.wide[query]
	job := &device.MSMJob{
		Name: k.spec.Queries[query].Name, Stream: k.device.main, Trace: &r.trace,
		Points: a.address, Skip: skip, Scalars: scalars, Prepared: ws.values, Scratch: ws.scratch, Sum: sum,
	}
	if a.filled == a.count && skip == 0 {
		if steps := k.stepsWithCopies(query, job); steps != nil {
			return steps
		}
		return a.resident.Steps(job)
	}
	job.Feed = newFeed(k, a, skip, ws.scratch.Add(k.ringOffset()), ws.mainUploader, &r.trace)
	job.Disposable = a.held == 0
	return a.streamed.Steps(job)
}
