package device

import (
	"cmp"
	"context"
	"slices"
)

// ResultBytes bounds the result of a step: a G2 sum for each bit of a scalar.
const ResultBytes = 256 * 384

// A Step is a batch of kernels. Work can be interrupted between steps.
type Step struct {
	// Await, if set, blocks until the step's input is on the card. By then all earlier steps
	// but the last have finished. It calls interrupt now and then, returns that one's error,
	// and goes on where it stopped when it is called again.
	Await func(interrupt func() error) error
	// Points, if not zero, is the size of the chunk that the step adds to a streamed MSM. Such steps may
	// be dropped from any one on, and the plan's remaining steps then give the sum of the earlier chunks.
	Points int
	// Issue enqueues the kernels. They may leave ResultBytes bytes at Result, which Fold is given once
	// they have reached the host, to add them to the sum there. Folds run in order, beside the later
	// steps' Await and Issue, and have returned whenever Runner's methods do.
	Issue       func()
	Result      Ptr
	ResultBytes int
	Fold        func(result []byte)
}

// A Runner feeds steps to a stream, one ahead of the host: step n+1 is queued
// before the host waits for step n and takes its result. Results therefore
// alternate between two host buffers.
type Runner struct {
	Stream Stream
	Trace  *Trace
	// Results is host memory of twice ResultBytes, pinned if steps are to overlap.
	Results []byte
	Steps   []Step

	issued, ended int
	done          [2]Event
	// lastFold is closed when every fold that has been started has returned.
	lastFold chan struct{}
}

// Run issues the remaining steps, and leaves the last one for Finish. Before
// each it calls interrupt, whose error ends the call; a later Run goes on from
// there. With singleBuffer, no step is issued until the one before is folded.
func (r *Runner) Run(interrupt func() error, singleBuffer bool) error {
	defer r.awaitFolds()
	wait := func() error { return r.waitUpTo(r.issued - 1) }
	if singleBuffer {
		wait = r.Finish
	}
	for r.issued < len(r.Steps) {
		if err := wait(); err != nil {
			return err
		}
		if err := interrupt(); err != nil {
			return err
		}
		step := &r.Steps[r.issued]
		if step.Await != nil {
			if err := step.Await(interrupt); err != nil {
				return err
			}
		}
		step.Issue()
		if step.ResultBytes > 0 {
			r.Trace.Download(r.Stream, "result", r.buffer(r.issued), step.Result)
		}
		r.done[r.issued%2] = r.Stream.Record()
		r.issued++
	}
	return r.waitUpTo(r.issued - 1)
}

// Issued returns the number of steps that have been issued. Those after them may be changed.
func (r *Runner) Issued() int { return r.issued }

// Finish waits for the steps that have been issued, and folds their results.
func (r *Runner) Finish() error {
	defer r.awaitFolds()
	return r.waitUpTo(r.issued)
}

// Abandon drops the steps that have been issued but not folded. The caller
// waits for the stream before it reuses their memory.
func (r *Runner) Abandon() {
	for ; r.ended < r.issued; r.ended++ {
		r.done[r.ended%2].Free()
	}
}

// waitUpTo waits for the steps before end, and starts their folds.
func (r *Runner) waitUpTo(end int) error {
	for ; r.ended < end; r.ended++ {
		done := r.done[r.ended%2]
		if err := done.Wait(); err != nil {
			return err
		}
		done.Free()
		if fold := r.Steps[r.ended].Fold; fold != nil {
			r.startFold(fold, slices.Clone(r.buffer(r.ended)))
		}
	}
	return nil
}

// startFold does not wait for the fold, which may take longer than the card's next few steps.
func (r *Runner) startFold(fold func([]byte), result []byte) {
	before, folded := r.lastFold, make(chan struct{})
	r.lastFold = folded
	go func() {
		defer close(folded)
		if before != nil {
			<-before
		}
		fold(result)
	}()
}

func (r *Runner) awaitFolds() {
	if r.lastFold != nil {
		<-r.lastFold
	}
}

func (r *Runner) buffer(step int) []byte {
	return r.Results[step%2*ResultBytes:][:r.Steps[step].ResultBytes]
}

// RunAll takes the steps one after another, with results as a Runner's, and leaves the
// stream idle. It notices the end of ctx between steps.
func RunAll(ctx context.Context, stream Stream, steps []Step, results []byte) error {
	runner := Runner{Stream: stream, Results: results, Steps: steps}
	defer runner.Abandon()
	if err := cmp.Or(runner.Run(ctx.Err, false), stream.Sync()); err != nil {
		return err
	}
	return runner.Finish()
}
