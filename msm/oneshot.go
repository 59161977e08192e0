package msm

import (
	"context"
	"errors"

	"github.com/kilnzk/kiln/internal/device"
)

// once runs an MSM of host arrays from start to end. Points that do not fit are streamed.
func (pl *planner) once(ctx context.Context, group device.Group, points, scalars []byte) (device.Sum, error) {
	count := len(scalars) / device.ScalarBytes
	var sum device.Sum
	if err := pl.card.Open(); err != nil {
		return sum, err
	}
	free, err := pl.memory.Available()
	if err != nil {
		return sum, err
	}
	free -= device.PreparedBytes(count)
	problem := newSample(group, count).see(0, scalars).problem()
	pointBytes := len(points)
	plan, err := pl.Plan(problem, free-pointBytes)
	if errors.Is(err, device.ErrOutOfMemory) {
		// The two chunks take a quarter of the free memory.
		problem.Chunk = max(1, free/8/group.AffineBytes())
		pointBytes = 2 * problem.Chunk * group.AffineBytes()
		plan, err = pl.Plan(problem, free-pointBytes)
	}
	if err != nil {
		return sum, err
	}

	scope := pl.memory.NewScope()
	defer scope.Free()
	job := device.MSMJob{Points: scope.Alloc(pointBytes), Sum: &sum}
	job.Prepared, job.Scratch = scope.Alloc(device.PreparedBytes(count)), scope.Alloc(plan.ScratchBytes())
	job.Scalars = device.Scalars{A: job.Prepared, Count: count, AScale: group.Curve().One()}
	results := scope.Host(2 * device.ResultBytes)
	job.Stream, job.Feed = scope.Stream(false), hostFeed(problem, scope.Stream(false), job.Points, points)
	if err := scope.Err(); err != nil {
		return sum, err
	}
	if problem.Chunk == 0 {
		job.Stream.Upload(job.Points, points)
	}
	job.Stream.Upload(job.Prepared, scalars)
	err = device.RunAll(ctx, job.Stream, plan.Steps(&job), results)
	return sum, err
}

// hostFeed uploads a problem's chunks into the two halves of a ring in turn.
func hostFeed(problem device.MSMProblem, stream device.Stream, ring device.Ptr, points []byte) device.Feed {
	size := problem.Group.AffineBytes()
	return func(first, count int, _ func() error) (device.Ptr, error) {
		half := ring.Add(first / problem.Chunk % 2 * problem.Chunk * size)
		stream.Upload(half, points[first*size:][:count*size])
		return half, stream.Sync()
	}
}
