package msm

import (
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

// A job is a plan, bound to memory and streams.
type job struct {
	*device.MSMJob
	plan *plan
}

func (p *plan) Steps(on *device.MSMJob) []device.Step {
	if p.Count == 0 {
		return nil
	}
	j := &job{on, p}
	steps := []device.Step{{Issue: func() {
		j.kernels("sort", func() { j.Stream.PrepareScalars(p.Group.Curve(), j.Prepared, j.Scalars, p.bias()) })
	}}}
	if p.streamed() {
		// After an empty step, the feed may write to memory that held the scalars.
		return slices.Concat(steps, []device.Step{{Issue: func() {}}}, j.chunkByChunk())
	}
	return append(steps, j.windowByWindow()...)
}

func (j *job) windowByWindow() []device.Step {
	var steps []device.Step
	for _, batch := range j.plan.batches {
		step := j.reduction(batch, j.buckets())
		reduce := step.Issue
		step.Issue = func() {
			j.accumulate(batch, j.Points, j.buckets())
			reduce()
		}
		steps = append(steps, step)
	}
	return steps
}

func (j *job) chunkByChunk() []device.Step {
	p := j.plan
	buckets, next := make([]device.Ptr, len(p.batches)), j.buckets()
	for i, batch := range p.batches {
		buckets[i], next = next, next.Add(batch.Buckets()*p.Group.SumBytes())
	}
	steps := forEachChunk(p.MSMProblem, j.Skip, j.Feed, func(first, count int, points device.Ptr) {
		for i, batch := range p.batches {
			batch.First, batch.Count = first, count
			j.accumulate(batch, points, buckets[i])
		}
	})
	for i, batch := range p.batches {
		steps = append(steps, j.reduction(batch, buckets[i]))
	}
	return steps
}

// forEachChunk returns steps that each wait for a chunk of the points, and then enqueue its work.
func forEachChunk(problem device.MSMProblem, skip int, feed device.Feed, enqueue func(first, count int, points device.Ptr)) (steps []device.Step) {
	for first := skip; first < problem.Count; first += problem.Chunk {
		var points device.Ptr
		count := min(problem.Chunk, problem.Count-first)
		steps = append(steps, device.Step{
			Points: count,
			Await: func(interrupt func() error) (err error) {
				points, err = feed(first, count, interrupt)
				return err
			},
			Issue: func() { enqueue(first, count, points) },
		})
	}
	return steps
}

func (j *job) accumulate(batch device.Batch, points, buckets device.Ptr) {
	var sorted device.Sorted
	j.kernels("sort", func() { sorted = j.Stream.SortBatch(j.plan.Group, batch, j.Prepared, j.kernelScratch()) })
	j.kernels("add", func() { j.Stream.Accumulate(j.plan.Group, batch, sorted, points, buckets, batch.First > j.Skip) })
}

func (j *job) reduction(batch device.Batch, buckets device.Ptr) device.Step {
	group := j.plan.Group
	return device.Step{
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
