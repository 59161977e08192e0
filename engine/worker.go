package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A worker holds one partition on a card. It is free again only when the partition's transfers have
// ended, and either its result is collected or it waits only for its group's pass.
type worker struct {
	id        int
	card      *card
	partition *partition // nil while idle
	// generation advances whenever the worker is freed. An attempt of an earlier generation no longer
	// holds it.
	generation uint64
}

// startAttempt enqueues a queued partition on a copy of its key, where it waits for pickUp.
func (e *Engine) startAttempt(p *partition, kc *keyCopy) {
	j, c := p.job, kc.card
	a := &attempt{
		e: e, partition: p, class: j.Priority.class(), key: kc, buffer: p.buffer, switches: e.switches,
		options: backend.RunOptions{
			SumUnused: j.sumUnused,
			Grouping:  grouping.Rule{Job: j.serial, JobSize: j.unproved, Series: j.series, Urgency: int(j.Priority), Alone: p.failures > 0 || c.ungrouped},
		},
		mustPin: c.info.GPU && !e.switches.NoPinning && p.buffer.claimPinning(c, p.failures > 0), pickedUp: make(chan struct{}),
	}
	ctx, cancel := context.WithCancel(j.ctx)
	a.cancel, p.attempt = cancel, a
	c.attempts = append(c.attempts, a)
	e.spawnUsing(kc, a.buffer, func() {}, func() commit {
		sums, err := a.do(ctx)
		return func() { e.complete(a, sums, err) }
	})
}

// pickUp gives an attempt a worker, and a slot of its key.
func (e *Engine) pickUp(a *attempt, w *worker) {
	a.worker, a.generation, a.queueTime = w, w.generation, time.Since(a.partition.queued)
	w.partition = a.partition
	a.key.freeSlots--
	e.occupancy.move(a.partition, Staging)
	close(a.pickedUp)
}

// freeWorker frees the attempt's worker and slot, if it holds them.
func (e *Engine) freeWorker(a *attempt) {
	if w := a.worker; w != nil && w.generation == a.generation {
		w.partition = nil
		w.generation++
		a.key.freeSlots++
	}
}

// unbind detaches a partition from its card. Its attempt, if it has one, is told to stop, and its outcome
// is ignored.
func (e *Engine) unbind(p *partition) {
	if a := p.attempt; a != nil {
		a.cancel()
		e.freeWorker(a)
		a.key.card.attempts = remove(a.key.card.attempts, a)
		p.attempt = nil
	}
	if p.bound != nil {
		p.bound.card.bound[p.job.Priority.class()]--
		p.bound = nil
	}
}

// requeue sends partitions back to the queue, without waiting for their card to give them up.
func (e *Engine) requeue(attempts []*attempt, which func(*attempt) bool) {
	for _, a := range slices.Clone(attempts) {
		if p := a.partition; which(a) {
			if e.unbind(p); p.stage != InQueue {
				e.enqueue(p)
			}
		}
	}
}

// complete handles an attempt's result, unless the partition has been detached from that attempt. An
// attempt that never got a worker was always detached, since nothing else ends its wait.
func (e *Engine) complete(a *attempt, sums snark.Sums, err error) {
	p, c := a.partition, a.key.card
	if p.attempt != a {
		if a.worker != nil {
			e.counters.StaleCompletions++
		}
		return
	}
	e.unbind(p)
	c.passes.note(a.pass)
	p.job.addTime(&p.job.timings.Compute, a.compute)
	switch {
	case errors.Is(err, device.ErrLost):
		e.recordFailure(c, err)
		e.enqueue(p)
	case p.job.ended && (err == nil || errors.Is(err, context.Canceled)):
		e.drop(p)
	case err == nil:
		e.startVerification(p, outcome{sums: sums, from: a.key, pass: a.pass})
	case hostmem.IsShortage(err):
		e.fail(p, ErrHostShortage, hostmem.Shortage{Cause: err})
	case errors.Is(err, ErrBadKey):
		e.drop(p)
		e.failKey(p.job.key, err)
	case errors.Is(err, device.ErrNoRoom):
		e.retry(p, c, err) // the card is sound, but another may have more free memory
	default:
		e.recordRunFailure(c, a.pass, err)
		e.retry(p, c, err)
	}
}
