package msm

import (
	"context"
	"errors"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// once runs an MSM of host arrays from start to end. Points that do not fit are streamed.
func (pl *planner) once(ctx context.Context, group device.Group, points []byte, scalars []fr.Element) (device.Sum, error) {
	var sum device.Sum
	if err := pl.card.Open(); err != nil {
		return sum, err
	}
	free, err := pl.memory.Available()
	if err != nil {
		return sum, err
	}
	free -= device.PreparedBytes(len(scalars))
	problem := device.MSMProblem{Group: group, Count: len(scalars)}
	array := device.Points{Group: group, Count: len(scalars), Resident: len(scalars)}
	plan, err := pl.Plan(problem, free-len(points))
	if errors.Is(err, device.ErrOutOfMemory) {
		// The two chunks take a quarter of the free memory.
		problem.Chunk = max(1, free/8/group.AffineBytes())
		array.Resident, array.Host = 0, points
		plan, err = pl.Plan(problem, free-2*problem.Chunk*group.AffineBytes())
	}
	if err != nil {
		return sum, err
	}

	scope := pl.memory.NewScope()
	defer scope.Free()
	resident := points[:array.Resident*group.AffineBytes()]
	ring := device.Ring{BufferBytes: problem.Chunk * group.AffineBytes()}
	array.Device, ring.Buffers = scope.Alloc(len(resident)), scope.Alloc(2*ring.BufferBytes)
	job := device.MSMJob{Ring: &ring, Points: &array, Sum: &sum}
	job.Prepared, job.Scratch = scope.Alloc(device.PreparedBytes(len(scalars))), scope.Alloc(plan.ScratchBytes())
	job.Scalars = device.Scalars{A: job.Prepared, Count: len(scalars), AScale: fr.One()}
	results := scope.Host(2 * device.ResultBytes)
	job.Stream, ring.Copy = scope.Stream(false), scope.Stream(false)
	if err := scope.Err(); err != nil {
		return sum, err
	}
	job.Stream.Upload(array.Device, resident)
	job.Stream.Upload(job.Prepared, device.Bytes(scalars))
	err = device.RunAll(ctx, job.Stream, plan.Steps(&job), results)
	return sum, errors.Join(err, ring.Reset())
}
