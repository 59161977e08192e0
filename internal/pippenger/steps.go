package pippenger

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// PreparedBytes returns the room that count prepared scalars take.
func PreparedBytes(count int) int { return (count + 31) / 32 * 32 * fr.Bytes }

// A Job binds a plan to memory and streams.
type Job struct {
	Name   string // of its spans
	Plan   *Plan
	Stream device.Stream
	Trace  *device.Trace
	Ring   *device.Ring
	// Points has a resident part that is whole chunks, or everything.
	Points  *device.Points
	Scalars device.Scalars
	// Prepared has PreparedBytes, and may be Scalars.A if that has no selection.
	// Scratch has the plan's ScratchBytes, and may be Scalars.B.
	Prepared, Scratch device.Ptr
	// Sum receives the result, on top of what it holds.
	Sum *Sum
}

// Steps returns the job's work.
func (j *Job) Steps() []device.Step {
	plan := j.Plan
	if plan.Count == 0 {
		return nil
	}
	var steps []device.Step
	if plan.streamed() {
		steps = j.chunkByChunk()
	} else {
		steps = j.windowByWindow()
	}
	first := steps[0].Issue
	steps[0].Issue = func() {
		j.kernels("sort", func() { j.Stream.PrepareScalars(j.Prepared, j.Scalars, plan.bias()) })
		first()
	}
	return steps
}

func (j *Job) windowByWindow() []device.Step {
	var steps []device.Step
	for _, batch := range j.Plan.batches {
		step := j.reduction(batch, j.buckets())
		reduce := step.Issue
		step.Cost += j.Plan.accumulateCost(batch)
		step.Issue = func() {
			j.accumulate(batch, j.Points.Device, func() {}, j.buckets())
			reduce()
		}
		steps = append(steps, step)
	}
	return steps
}

func (j *Job) chunkByChunk() []device.Step {
	plan := j.Plan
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

func (j *Job) accumulate(batch device.Batch, points device.Ptr, arrived func(), buckets device.Ptr) {
	var sorted device.Sorted
	j.kernels("sort", func() { sorted = j.Stream.SortBatch(j.Plan.Group, batch, j.Prepared, j.kernelScratch()) })
	arrived()
	j.kernels("add", func() { j.Stream.Accumulate(j.Plan.Group, batch, sorted, points, buckets, batch.First > 0) })
}

func (j *Job) reduction(batch device.Batch, buckets device.Ptr) device.Step {
	group := j.Plan.Group
	return device.Step{
		Cost: j.Plan.reduceCost(batch),
		Issue: func() {
			j.kernels("reduce", func() { j.Stream.Reduce(group, batch, j.Scratch, buckets, j.kernelScratch()) })
		},
		Result:      j.Scratch,
		ResultBytes: batch.Windows * batch.Bits * group.SumBytes(),
		Fold:        func(planes []byte) { j.Sum.AddPlanes(group, planes, batch.FirstBit) },
	}
}

func (j *Job) buckets() device.Ptr { return j.Scratch.Add(device.ResultBytes) }

func (j *Job) kernelScratch() device.Ptr { return j.buckets().Add(j.Plan.bucketBytes) }

func (j *Job) kernels(stage string, enqueue func()) {
	j.Trace.Kernels(j.Stream, j.Name+"-"+stage, enqueue)
}
