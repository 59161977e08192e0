package msm

import (
	"github.com/kilnzk/kiln/internal/device"
)

// A job is a plan, bound to memory and streams.
type job struct {
	*device.MSMJob
	plan *plan
}

func (p *plan) Steps(on *device.MSMJob) []device.Step {
	j := &job{on, p}
	if p.Count == 0 {
		return nil
	}
	var steps []device.Step
	if p.streamed() {
		steps = j.chunkByChunk()
	} else {
		steps = j.windowByWindow()
	}
	first := steps[0].Issue
	steps[0].Issue = func() {
		j.kernels("sort", func() { j.Stream.PrepareScalars(j.Prepared, j.Scalars, p.bias()) })
		first()
	}
	return steps
}

func (j *job) windowByWindow() []device.Step {
	var steps []device.Step
	for _, batch := range j.plan.batches {
		step := j.reduction(batch, j.buckets())
		reduce := step.Issue
		step.Cost += j.plan.accumulateCost(batch)
		step.Issue = func() {
			j.accumulate(batch, j.Points.Device, func() {}, j.buckets())
			reduce()
		}
		steps = append(steps, step)
	}
	return steps
}

func (j *job) chunkByChunk() []device.Step {
	plan := j.plan
	buckets := make([]device.Ptr, len(plan.batches))
	next, cost := j.buckets(), 0.0
	for i, batch := range plan.batches {
		buckets[i], next = next, next.Add(batch.Buckets()*plan.Group.SumBytes())
		cost += plan.accumulateCost(batch)
	}
	var steps []device.Step
	for first := 0; first < plan.Count; first += plan.Chunk {
		count := min(plan.Chunk, plan.Count-first)
		steps = append(steps, device.Step{Cost: cost, Issue: func() {
			j.Ring.Use(j.Stream, j.Trace, j.Points, first, count, func(points device.Ptr, arrived func()) {
				for i, batch := range plan.batches {
					batch.First, batch.Count = first, count
					j.accumulate(batch, points, arrived, buckets[i])
				}
			})
		}})
	}
	for i, batch := range plan.batches {
		steps = append(steps, j.reduction(batch, buckets[i]))
	}
	return steps
}

func (j *job) accumulate(batch device.Batch, points device.Ptr, arrived func(), buckets device.Ptr) {
	var sorted device.Sorted
	j.kernels("sort", func() { sorted = j.Stream.SortBatch(j.plan.Group, batch, j.Prepared, j.kernelScratch()) })
	arrived()
	j.kernels("add", func() { j.Stream.Accumulate(j.plan.Group, batch, sorted, points, buckets, batch.First > 0) })
}

func (j *job) reduction(batch device.Batch, buckets device.Ptr) device.Step {
	group := j.plan.Group
	return device.Step{
		Cost: j.plan.reduceCost(batch),
		Issue: func() {
			j.kernels("reduce", func() { j.Stream.Reduce(group, batch, j.Scratch, buckets, j.kernelScratch()) })
		},
		Result:      j.Scratch,
		ResultBytes: batch.Windows * batch.Bits * group.SumBytes(),
		Fold:        func(planes []byte) { j.Sum.AddPlanes(group, planes, batch.FirstBit) },
	}
}

func (j *job) buckets() device.Ptr { return j.Scratch.Add(device.ResultBytes) }

func (j *job) kernelScratch() device.Ptr { return j.buckets().Add(j.plan.bucketBytes) }

func (j *job) kernels(phase string, enqueue func()) {
	j.Trace.Kernels(j.Stream, j.Name+"-"+phase, enqueue)
}
