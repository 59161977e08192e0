package gpu

import "github.com/kilnzk/kiln/internal/device"

// plan lists what is left of a partition's own kernels, in order.
func (r *run) plan() {
	k := r.key
	r.runner = stepList{Runner: device.Runner{Stream: k.device.main, Trace: &r.trace, Results: r.results, Steps: r.copyStepsForRun()}}
	set := r.usableCopies()
	for _, query := range r.queries {
		a := &k.wide[query]
		if set != nil && a == k.appended {
			continue
		}
		r.runner.add(&r.sums[query], a.count, func(skip int, sums []device.Sum) []device.Step {
			if set != nil && query == hQuery {
				return r.stepsWithCopies(set, &sums[0])
			}
			return r.msmSteps(query, skip, &sums[0])
		})
	}
}

// msmJob returns the steps that compute a query's scalars, and its job on resident points.
func (r *run) msmJob(query int, sum *device.Sum) (steps []device.Step, job *device.MSMJob) {
	k := r.key
	job = &device.MSMJob{
		Name: k.spec.Queries[query].Name, Stream: k.device.main, Trace: &r.trace,
		Points: k.wide[query].address, Prepared: k.workspace.values, Scratch: k.workspace.scratch, Sum: sum,
	}
	if query == hQuery {
		steps, job.Scalars = r.quotient()
	} else {
		job.Scalars = r.wideScalars(query)
	}
	return steps, job
}

func (r *run) wideScalars(query int) device.Scalars {
	k := r.key
	return device.Scalars{A: r.wide, Selection: k.circuit.selections[query].wideScalars, Count: k.scalars, AScale: k.curve.One()}
}

// msmSteps begin with those that compute the scalars.
func (r *run) msmSteps(query, skip int, sum *device.Sum) []device.Step {
	k, ws, a := r.key, r.key.workspace, &r.key.wide[query]
	steps, job := r.msmJob(query, sum)
	if a.filled == a.count && skip == 0 {
		return append(steps, a.resident.Steps(job)...)
	}
	feed := newFeed(k, a, skip, k.ring(), ws.mainUploader, &r.trace)
	if query == hQuery && r.onCard && k.ringIsAlwaysFree() {
		steps[1].Await = feed.prefetch() // The first step has a whole differentiation.
	}
	job.Feed, job.Skip, job.Disposable = feed.chunk, skip, a.held == 0
	return append(steps, a.streamed.Steps(job)...)
}

// ring returns the address of the two chunks of a streamed MSM.
func (k *key) ring() device.Ptr { return k.workspace.scratch.Add(k.ringOffset()) }
