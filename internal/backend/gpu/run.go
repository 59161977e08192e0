package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

type run struct {
	key *key
	grouping.Rule
	queries []int // those that it sums
	witness []byte
	groupState

	// results is the host buffer of the run's slot. slot is the allocation that has its witness on the
	// card. The workspace's uploadMu guards slot and uploaded.
	results  []byte
	slot     *allocation
	uploaded device.Event

	trace     device.Trace
	passSpans []device.Span

	// sums are by query, and are kept if another run takes the workspace.
	sums     []partialSum
	computed bool // its own kernels have finished

	// saving is held while another run's goroutine finishes this one's steps, and guards released.
	saving   lock
	released bool

	// These start anew if another run takes the workspace.
	wide, bits device.Ptr
	onCard     bool // or else those point into host memory
	runner     stepList
}

func (k *key) Enqueue(witness []byte, opts backend.RunOptions) backend.Run {
	r := &run{key: k, Rule: opts.Grouping, witness: witness, sums: newPartialSums(len(k.wide), 1)}
	for query, q := range k.spec.Queries {
		if opts.SumUnused || !q.Unused {
			r.queries = append(r.queries, query)
		}
	}
	r.summed = k.bitCount == 0 // It then joins no pass.
	k.enqueued.enter(r)
	return r
}

// Upload leaves the witness to Compute if the card has no idle slot for it now.
func (r *run) Upload() error {
	select {
	case r.results = <-r.key.results:
	default:
		return fmt.Errorf("more than %d runs of one key were uploaded", cap(r.key.results))
	}
	return r.key.device.classify(r.uploadWitness(false))
}

// uploadWitness starts the upload into an idle slot, unless the witness has one. With steal, it
// takes another run's if none is idle; that run is not computing, and uploads again.
func (r *run) uploadWitness(steal bool) error {
	ws := r.key.workspace
	ws.uploadMu.Lock()
	defer ws.uploadMu.Unlock()
	if r.slot != nil {
		return nil
	}
	for i := range r.key.witnesses {
		if slot := &r.key.witnesses[i]; slot.held > 0 && (slot.user == nil || steal && r.slot == nil) {
			r.slot = slot
		}
	}
	if r.slot == nil {
		return nil
	}
	if r.slot.user != nil {
		r.slot.user.slot = nil
	}
	if r.slot.user = r; r.uploaded != nil {
		r.uploaded.Free()
	}
	r.trace.Upload(ws.upload, "witness", r.slot.address, r.witness)
	r.uploaded = ws.upload.Record()
	if ws.upload.Err() != nil {
		return ws.upload.Sync() // This clears the error for the next run.
	}
	return nil
}

// freeWitnessSlot frees the witness's slot, which no kernel may still read.
func (r *run) freeWitnessSlot() {
	ws := r.key.workspace
	ws.uploadMu.Lock()
	defer ws.uploadMu.Unlock()
	if r.slot != nil {
		r.slot.user, r.slot = nil, nil
	}
}

// errPaused interrupts a run for a load or a close that waits for its workspace.
var errPaused = errors.New("paused")

func (r *run) Compute(ctx context.Context, opts backend.ComputeOptions) error {
	ws := r.key.workspace
	if r.Urgency > 0 {
		defer r.key.device.host.beginUrgentRun()()
	}
	for {
		ws.inUse.Lock()
		err := r.compute(ctx, opts)
		r.key.scheduleIdleCopying()
		paused := errors.Is(err, errPaused)
		if paused {
			err = cmp.Or(ws.saveOwner(), r.savePass())
		}
		if ws.inUse.Unlock(); err != nil || !paused {
			return err
		}
	}
}

func (r *run) compute(ctx context.Context, opts backend.ComputeOptions) error {
	d, ws := r.key.device, r.key.workspace
	if err := ws.allocate(); err != nil {
		return d.classify(err)
	}
	if err := r.saveDisplaced(); err != nil {
		return err
	}
	if err := d.activate(r.key); err != nil {
		return d.classify(err)
	}
	interrupt := func() error {
		switch {
		case ctx.Err() != nil:
		case opts.Preempt != nil && opts.Preempt():
			return backend.ErrPreempted
		case ws.inUse.isWanted():
			return errPaused
		}
		return ctx.Err()
	}
	if !r.computed {
		if err := r.computeOwn(interrupt, opts.SingleBuffer); err != nil {
			return err
		}
	}
	err := r.finishPass(interrupt, opts.SingleBuffer)
	if errors.Is(err, backend.ErrPending) {
		if failure := r.runner.Finish(); failure != nil {
			return d.classify(failure)
		}
		r.releaseResults()
	}
	return err
}

// computeOwn runs all but the sums over the bit variables, and meanwhile advances passes on the side stream.
func (r *run) computeOwn(interrupt func() error, singleBuffer bool) error {
	d, ws := r.key.device, r.key.workspace
	r.trace.Anchor(d.main)
	if ws.owner != r {
		if err := r.start(); err != nil {
			return err
		}
	}
	var passFailed atomic.Bool
	stop := r.advanceInBackground(singleBuffer, &passFailed)
	interrupted, failure := runSteps(&r.runner.Runner, func() error {
		if passFailed.Load() {
			return errStopped
		}
		return interrupt()
	}, singleBuffer)
	ws.mainUploader.cancelReadAhead()
	if err := cmp.Or(d.classifyStep(failure), stop()); err != nil {
		ws.owner = nil
		return err
	}
	if interrupted == nil {
		ws.owner, r.computed = nil, true
		r.freeWitnessSlot()
	}
	return interrupted
}

// start makes the run the workspace's owner, with the steps that it has left.
func (r *run) start() (err error) {
	d, ws := r.key.device, r.key.workspace
	if err := r.uploadWitness(true); err != nil {
		return d.classify(err)
	}
	if r.onCard = r.slot != nil; r.onCard { // Only the workspace's holder could steal the slot now.
		r.wide = r.slot.address
		d.main.After(r.uploaded)
	} else if r.wide, err = d.card.Mapped(r.witness); err != nil {
		return cmp.Or(d.Probe(), fmt.Errorf("%w: GPU %d cannot hold the witness, nor read it from host memory that is not pinned; "+
			"raise the VRAM limit, or see in the log why pinning was refused: %w", device.ErrNoRoom, d.info.Ordinal, err))
	}
	r.bits = r.wide.Add(r.key.scalars * device.ScalarBytes)
	r.runner.Abandon()
	r.plan()
	ws.owner = r
	return nil
}

// runSteps is Runner.Run, and leaves the stream idle whatever happens. It tells the error of
// interrupt apart from a failure.
func runSteps(runner *device.Runner, interrupt func() error, singleBuffer bool) (interrupted, failure error) {
	failure = runner.Run(func() error {
		interrupted = interrupt()
		return interrupted
	}, singleBuffer)
	if interrupted != nil && errors.Is(failure, interrupted) {
		failure = nil
	}
	return interrupted, cmp.Or(failure, runner.Stream.Sync())
}

func (r *run) Collect() (snark.Sums, error) {
	if err := r.runner.Finish(); err != nil {
		return nil, r.key.device.classify(err)
	}
	sums := make([]device.Sum, len(r.sums))
	for query := range sums {
		sums[query] = r.sums[query].sums[0]
	}
	for query := range r.bitSums {
		sums[query].Add(&r.bitSums[query])
	}
	return backend.Affine(r.key.spec, sums), nil
}

func (r *run) Pass() uint64 { return r.passNumber }

func (r *run) Spans() []device.Span {
	r.saving.Lock()
	defer r.saving.Unlock()
	return slices.Concat(r.trace.Spans(), r.passSpans)
}

func (r *run) Release() {
	r.key.enqueued.leave(r)
	r.saving.Lock()
	defer r.saving.Unlock()
	r.released = true
	if r.uploaded != nil {
		_ = r.uploaded.Wait() // Only its end matters now; Compute reports a failure.
		r.freeWitnessSlot()
		r.uploaded.Free()
	}
	r.runner.Abandon()
	r.trace.Free()
	r.releaseResults()
}

func (r *run) releaseResults() {
	if r.results != nil {
		r.key.results <- r.results
		r.results = nil
	}
}
