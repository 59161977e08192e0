package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/scheme"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/testhook"
)

// A worker is a slot for one partition on a card. It is free again only when the
// partition's result has been collected and its transfers have ended.
type worker struct {
	id        int
	card      *card
	partition *partition // nil while idle
	// generation advances whenever the slot is vacated. An attempt of an earlier
	// generation no longer speaks for its partition.
	generation uint64
}

func (w *worker) vacate() {
	w.partition = nil
	w.generation++
}

// An attempt is one passage of a partition through a card: stage, compute,
// collect. Its methods run without the engine's mutex. It holds its own
// references to the buffer and the key, as it outlives its partition if the card
// hangs.
type attempt struct {
	e          *Engine
	worker     *worker
	generation uint64
	partition  *partition
	class      int
	key        *keyCopy
	buffer     *buffer
	witness    scheme.Witness
	queued     time.Time
	mustPin    bool
	switches   testhook.Switches
	watchdog   *watchdog

	run     backend.Run // nil until staged
	compute time.Duration
}

func (e *Engine) startAttempt(w *worker, p *partition) {
	a := &attempt{
		e: e, worker: w, generation: w.generation, partition: p, class: p.job.Priority.class(),
		key: p.job.key.copies[w.card.index], buffer: p.buffer, witness: p.witness, switches: e.switches,
		queued: p.queued, mustPin: w.card.info.GPU && !e.switches.NoPinning && !p.buffer.pinTried,
	}
	w.partition = p
	e.occupancy.move(p, Staging)
	a.key.attempts++
	a.buffer.refs++
	a.buffer.pinTried = a.buffer.pinTried || a.mustPin

	hung := false
	onHang := func() {
		hung = true
		a.key.stuck = true
		a.buffer.hungRefs++
	}
	e.spawnOn(w.card, e.cfg.Watchdog, onHang, func(dog *watchdog) commit {
		a.watchdog = dog
		result, err := a.do()
		return func() {
			if hung {
				a.buffer.hungRefs--
			}
			a.key.attempts--
			e.releaseBuffer(a.buffer)
			e.complete(a, result, err)
		}
	})
}

func (a *attempt) isCurrent() bool { return a.worker.generation == a.generation }

// complete takes an attempt's result, unless its partition has moved on.
func (e *Engine) complete(a *attempt, result scheme.Result, err error) {
	if !a.isCurrent() {
		e.counters.StaleCompletions++
		return
	}
	a.worker.vacate()
	p, c := a.partition, a.worker.card
	p.job.spend(&p.job.timings.Compute, a.compute)
	switch {
	case p.job.over && (err == nil || errors.Is(err, context.Canceled)):
		e.drop(p)
	case err == nil:
		e.startVerification(p, a.key, result)
	case hostmem.IsShortage(err):
		e.fail(p, ErrHostShortage, hostShortage{err})
	case errors.Is(err, ErrBadKey):
		e.drop(p)
		e.failKey(p.job.key, err)
	case errors.Is(err, device.ErrNoRoom):
		e.retry(p, c, err) // the card is sound, but another may have more free memory
	default:
		e.strike(c, err)
		e.retry(p, c, err)
	}
}

func (a *attempt) do() (result scheme.Result, err error) {
	ctx, cancel := context.WithCancel(a.partition.job.ctx)
	defer cancel()
	defer context.AfterFunc(a.worker.card.ctx, cancel)()

	pickup := a.event(Pickup)
	pickup.Elapsed = time.Since(a.queued)
	end := a.e.begin(pickup, Released)
	defer func() { end(err) }()
	defer a.release()
	if a.mustPin {
		a.e.pin(a.buffer, a.worker.card)
	}
	if !a.switches.NoPrestaging {
		if err := a.upload(); err != nil {
			return nil, fmt.Errorf("staging: %w", err)
		}
	}
	if err := a.computeAll(ctx); err != nil {
		return nil, fmt.Errorf("computing: %w", err)
	}
	if result, err = a.witness.Collect(a.run); err != nil {
		return nil, fmt.Errorf("collecting: %w", err)
	}
	return result, nil
}

// upload stages the run, and starts its upload.
func (a *attempt) upload() error {
	a.watchdog.feed()
	a.run = a.witness.Stage(a.key.loaded, backend.Grouping{Alone: true})
	return a.run.Upload()
}

// computeAll runs the kernels under the card's semaphore, and gives that up to
// more urgent classes between batches.
func (a *attempt) computeAll(ctx context.Context) error {
	sem := a.worker.card.semaphore
	for acquire := sem.acquire; ; acquire = sem.yield {
		a.watchdog.pause() // the holder has its own
		waited := a.e.begin(a.event(WaitStart), WaitEnd)
		err := acquire(ctx, a.class)
		waited(err)
		if err != nil {
			return err
		}
		if err := a.computeSome(ctx); !errors.Is(err, backend.ErrPreempted) {
			sem.release()
			return err
		}
	}
}

func (a *attempt) computeSome(ctx context.Context) (err error) {
	c := a.worker.card
	a.e.locked(func() {
		c.computing = a.partition.job
		a.enter(Computing)
	})
	end := a.e.begin(a.event(ComputeStart), ComputeEnd)
	if a.run == nil {
		err = a.upload()
	}
	if err == nil {
		a.watchdog.feed()
		err = a.run.Compute(ctx, backend.ComputeOptions{Preempt: a.shouldYield, SingleBuffer: a.switches.SingleBuffer})
	}
	a.watchdog.feed()
	a.compute += end(err)
	a.e.locked(func() {
		c.computing = nil
		if errors.Is(err, backend.ErrPreempted) {
			a.e.counters.Preemptions++
			a.enter(Staging)
		} else {
			a.enter(Collecting)
		}
	})
	return err
}

// shouldYield is polled between kernel batches, which shows that the card lives.
// Without prestaging nothing yields: the newcomer would hold the semaphore while
// it waits for the slot of the run that it displaced.
func (a *attempt) shouldYield() bool {
	a.watchdog.feed()
	return !a.switches.NoPrestaging && a.worker.card.semaphore.isWantedAbove(a.class)
}

func (a *attempt) release() {
	if a.run == nil {
		return
	}
	a.watchdog.feed()
	var spans []device.Span
	if a.e.cfg.OnEvent != nil {
		spans = a.run.Spans()
	}
	a.run.Release()
	a.watchdog.pause()
	for _, span := range spans {
		event := a.event(DeviceSpan)
		event.Span, event.Time, event.Elapsed = publicSpan(span), span.End, span.End.Sub(span.Start)
		a.e.emit(event)
	}
}

// enter needs the engine's mutex.
func (a *attempt) enter(stage Stage) {
	if a.isCurrent() {
		a.e.occupancy.move(a.partition, stage)
	}
}

func (a *attempt) event(kind EventKind) Event {
	event := a.partition.event(kind)
	event.Device, event.Worker = a.worker.card.info.Ordinal, a.worker.id
	return event
}
