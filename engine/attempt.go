package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/testhook"
)

// An attempt is one try at proving a partition on a card: enqueue, upload, compute, collect. Its methods
// run without the engine's mutex. It holds its own references to the buffer and the key, as it outlives
// its partition if the card hangs.
type attempt struct {
	e         *Engine
	partition *partition
	class     int
	key       *keyCopy
	buffer    *buffer
	options   backend.RunOptions
	mustPin   bool
	switches  testhook.Switches
	cancel    context.CancelFunc

	// These three are set before pickedUp is closed. Events keep the worker's id even after a run that
	// waits for its group has freed that worker.
	worker     *worker
	generation uint64
	queueTime  time.Duration
	pickedUp   chan struct{}

	run      backend.Run
	uploaded bool
	compute  time.Duration
	pass     uint64
}

func (a *attempt) do(ctx context.Context) (sums snark.Sums, err error) {
	if a.mustPin {
		a.e.pin(a.buffer, a.key.card)
	}
	a.run = a.key.loaded.Enqueue(a.key.key.witnessIn(a.buffer), a.options)
	select {
	case <-a.pickedUp:
	case <-ctx.Done():
		a.run.Release()
		return nil, ctx.Err()
	}

	pickup := a.event(Pickup)
	pickup.Elapsed = a.queueTime
	released := a.e.begin(pickup, Released)
	if err = a.uploadAndCompute(ctx); errors.Is(err, backend.ErrPending) {
		released(nil)
		a.e.update(func() { a.e.freeWorker(a) })
		err = a.awaitPass(ctx)
	} else {
		defer func() { released(err) }()
	}
	defer a.release()
	if err != nil {
		return nil, err
	}
	a.pass = a.run.Pass()
	if sums, err = a.run.Collect(); err != nil {
		return nil, fmt.Errorf("collecting: %w", err)
	}
	return sums, nil
}

func (a *attempt) uploadAndCompute(ctx context.Context) error {
	if !a.switches.NoPrestaging {
		if err := a.upload(); err != nil {
			return fmt.Errorf("uploading: %w", err)
		}
	}
	return a.computeAll(ctx)
}

func (a *attempt) upload() error {
	a.uploaded = true
	return a.run.Upload()
}

// awaitPass waits for the other runs of the group to finish their shared pass. If none of them is left to
// do that, it computes the rest of the pass itself.
func (a *attempt) awaitPass(ctx context.Context) error {
	for {
		finished, err := a.run.Await(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("waiting for its group: %w", err)
		case finished:
			a.e.locked(func() { a.enter(Collecting) })
			return nil
		}
		if err := a.computeAll(ctx); !errors.Is(err, backend.ErrPending) {
			return err
		}
	}
}

// computeAll runs the kernels under the card's semaphore, and yields that to more urgent classes between batches.
func (a *attempt) computeAll(ctx context.Context) error {
	sem := a.key.card.semaphore
	for acquire := sem.acquire; ; acquire = sem.yield {
		waited := a.e.begin(a.event(WaitStart), WaitEnd)
		err := acquire(ctx, a.class)
		waited(err)
		if err == nil {
			if err = a.computeSome(ctx); errors.Is(err, backend.ErrPreempted) {
				continue
			}
			sem.release()
		}
		if err != nil {
			return fmt.Errorf("computing: %w", err)
		}
		return nil
	}
}

func (a *attempt) computeSome(ctx context.Context) (err error) {
	c := a.key.card
	a.e.locked(func() {
		c.computing = a.partition.job
		a.enter(Computing)
	})
	end := a.e.begin(a.event(ComputeStart), ComputeEnd)
	if !a.uploaded {
		err = a.upload()
	}
	if err == nil {
		err = a.run.Compute(ctx, backend.ComputeOptions{Preempt: a.shouldYield, SingleBuffer: a.switches.SingleBuffer})
	}
	preempted, next, reported := errors.Is(err, backend.ErrPreempted), Collecting, err
	if preempted {
		next = Staging
	} else if errors.Is(err, backend.ErrPending) {
		next, reported = Staging, nil
	}
	a.compute += end(reported)
	a.e.locked(func() {
		c.computing = nil
		if preempted {
			a.e.counters.Preemptions++
		}
		a.enter(next)
	})
	return err
}

func (a *attempt) shouldYield() bool {
	return a.key.card.semaphore.isWantedAbove(a.class)
}

func (a *attempt) release() {
	var spans []device.Span
	if a.e.cfg.OnEvent != nil {
		spans = a.run.Spans()
	}
	a.run.Release()
	for _, span := range spans {
		event := a.event(DeviceSpan)
		event.Span, event.Time, event.Elapsed = publicSpan(span), span.End, span.End.Sub(span.Start)
		a.e.emit(event)
	}
}

// enter needs the engine's mutex.
func (a *attempt) enter(stage Stage) {
	if a.partition.attempt == a {
		a.e.occupancy.move(a.partition, stage)
	}
}

func (a *attempt) event(kind EventKind) Event {
	event := a.partition.event(kind)
	event.Device, event.Worker = a.key.card.info.Ordinal, a.worker.id
	return event
}
