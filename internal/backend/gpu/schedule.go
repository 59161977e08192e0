package gpu

import "github.com/kilnzk/kiln/internal/device"

// plan lists what is left of a partition's own kernels, in order.
func (r *run) plan() {
	k := r.key
	r.runner = stepList{Runner: device.Runner{Stream: k.device.main, Trace: &r.trace, Results: r.results, Steps: r.copyStepsForRun()}}
	for _, query := range r.queries {
		r.runner.add(&r.sums[query], k.wide[query].count, func(skip int, sums []device.Sum) []device.Step {
			return r.msmSteps(query, skip, &sums[0])
		})
	}
}

// msmSteps begin with those that compute the scalars.
func (r *run) msmSteps(query, skip int, sum *device.Sum) (steps []device.Step) {
	k, ws, a := r.key, r.key.workspace, &r.key.wide[query]
	job := &device.MSMJob{
		Name: k.spec.Queries[query].Name, Stream: k.device.main, Trace: &r.trace,
		Points: a.address, Skip: skip, Prepared: ws.values, Scratch: ws.scratch, Sum: sum,
		Scalars: device.Scalars{A: r.wide, Selection: k.circuit.selections[query].wideScalars, Count: k.scalars, AScale: k.curve.One()},
	}
	if query == hQuery {
		steps, job.Scalars = r.quotient()
	}
	if a.filled == a.count && skip == 0 {
		if copied := k.stepsWithCopies(query, job); copied != nil {
			return append(steps, copied...)
		}
		return append(steps, a.resident.Steps(job)...)
	}
	feed := newFeed(k, a, skip, k.ring(), ws.mainUploader, &r.trace)
	if query == hQuery && r.onCard && k.ringIsAlwaysFree() {
		steps[1].Await = feed.prefetch() // The first step has a whole differentiation.
	}
	job.Feed, job.Disposable = feed.chunk, a.held == 0
	return append(steps, a.streamed.Steps(job)...)
}

// ring returns the address of the two chunks of a streamed MSM.
func (k *key) ring() device.Ptr { return k.workspace.scratch.Add(k.ringOffset()) }
