package pippenger

import (
	"context"
	"errors"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// Compute runs one MSM of host arrays from start to end, in at most memoryLimit
// bytes of the card. Points that do not fit are streamed.
func Compute(ctx context.Context, card device.Card, memoryLimit int, group device.Group, points []byte, scalars []fr.Element) (Sum, error) {
	var sum Sum
	if err := card.Open(); err != nil {
		return sum, err
	}
	memory := device.NewMemory(card, memoryLimit)
	room, err := memory.Available()
	if err != nil {
		return sum, err
	}
	room -= PreparedBytes(len(scalars))
	problem := Problem{Group: group, Count: len(scalars)}
	array := device.Points{Group: group, Count: len(scalars), Resident: len(scalars)}
	plan, err := NewPlan(card, problem, room-len(points))
	if errors.Is(err, device.ErrOutOfMemory) {
		// The two chunks take a quarter of the room.
		problem.Chunk = max(1, room/8/group.AffineBytes())
		array.Resident, array.Host = 0, points
		plan, err = NewPlan(card, problem, room-2*problem.Chunk*group.AffineBytes())
	}
	if err != nil {
		return sum, err
	}

	scope := memory.NewScope()
	defer scope.Free()
	resident := points[:array.Resident*group.AffineBytes()]
	ring := device.Ring{BufferBytes: problem.Chunk * group.AffineBytes()}
	array.Device, ring.Buffers = scope.Alloc(len(resident)), scope.Alloc(2*ring.BufferBytes)
	job := Job{Plan: plan, Ring: &ring, Points: &array, Sum: &sum}
	job.Prepared, job.Scratch = scope.Alloc(PreparedBytes(len(scalars))), scope.Alloc(plan.ScratchBytes)
	job.Scalars = device.Scalars{A: job.Prepared, Count: len(scalars), AScale: fr.One()}
	results := scope.Host(2 * device.ResultBytes)
	job.Stream, ring.Copy = scope.Stream(false), scope.Stream(false)
	if err := scope.Err(); err != nil {
		return sum, err
	}
	job.Stream.Upload(array.Device, resident)
	job.Stream.Upload(job.Prepared, device.Bytes(scalars))
	err = job.Run(ctx, results)
	return sum, errors.Join(err, ring.Reset())
}

// Run takes the job's steps one after another, with results as a Runner's, and
// leaves its stream idle.
func (j *Job) Run(ctx context.Context, results []byte) error {
	runner := device.Runner{Stream: j.Stream, Trace: j.Trace, Results: results, Steps: j.Steps()}
	defer runner.Abandon()
	err := runner.Run(ctx.Err, false)
	if syncErr := j.Stream.Sync(); err == nil {
		err = syncErr
	}
	if err != nil {
		return err
	}
	return runner.Finish()
}
