package engine

import (
	"slices"
	"time"
)

// The classes, most urgent first. Each has its own synthesis workers, queue and workers on every card, so
// that an urgent partition never waits for a place that a less urgent one holds. They compete only for
// the memory budget and each card's semaphore.
const (
	criticalClass = iota
	highClass
	ordinaryClass
	classCount
)

// A class is the host's side of the pipeline for one set of priorities.
type class struct {
	synthesizing int
	queue        []*partition // synthesized, by priority, then age
	live         int          // partitions that hold a buffer, in any stage
}

func (p Priority) class() int { return int(PriorityCritical - max(p, PriorityNormal)) }

func (e *Engine) classOf(j *job) *class { return &e.classes[j.Priority.class()] }

// hasCapacity reports whether a class may start on another witness of a key.
// A partition takes its place in the queue, or on the card that it is bound to, before it
// is synthesized, so no finished witness waits elsewhere. That is the pipeline's
// back-pressure.
func (e *Engine) hasCapacity(class int, k *key, grouped bool) bool {
	l, limit := &e.classes[class], e.cfg.limits(len(e.cards), k.witnessBytes, k.isSerial())
	waiting, unbound := l.synthesizing, l.live
	if !grouped {
		waiting += len(l.queue)
	}
	for _, c := range e.cards {
		unbound -= c.bound[class]
	}
	return l.synthesizing < limit.workers && waiting < limit.depth && unbound < limit.depth+limit.beyondQueue
}

// enqueue hands a partition with a witness to the cards' workers. One that comes
// back from a card may exceed the queue's depth, but it adds no witness.
func (e *Engine) enqueue(p *partition) {
	l := e.classOf(p.job)
	l.queue = insertPartition(l.queue, p)
	p.queued = time.Now()
	e.occupancy.move(p, InQueue)
}

func insertPartition(sorted []*partition, p *partition) []*partition {
	i, _ := slices.BinarySearchFunc(sorted, p, comparePartitions)
	return slices.Insert(sorted, i, p)
}

// dispatch gives queued partitions to idle workers.
func (e *Engine) dispatch() {
	for i := range e.classes {
		e.rebalance(i)
		l := &e.classes[i]
		var reserved []*card
		l.queue = slices.DeleteFunc(l.queue, func(p *partition) bool {
			if p.job.ended || !e.hasCard(p) {
				// Its key was evicted or its card lost. If it stayed queued, it would hold a place and
				// memory that the next key's load may need.
				e.resynthesize(p)
				return true
			}
			e.enqueueIfGrouped(p)
			w := e.chooseWorker(p, &reserved)
			if w != nil {
				if p.attempt == nil {
					e.startAttempt(p, p.job.key.copies[w.card.index])
				}
				e.pickUp(p.attempt, w)
			}
			return w != nil
		})
	}
}

// enqueueIfGrouped enqueues a grouped partition on the card that it is bound to. One that has lost its
// card is bound to another even if that is full, since it adds no witness.
func (e *Engine) enqueueIfGrouped(p *partition) {
	if p.bound != nil && !p.bound.isReady() {
		e.unbind(p)
	}
	if p.bound == nil && e.isGrouped(p) {
		e.bind(p, e.chooseCopy(p, func(*keyCopy) bool { return true }))
	}
	if p.bound != nil && p.attempt == nil {
		e.startAttempt(p, p.bound)
	}
}

// chooseWorker returns an idle worker for p on the least busy card, or nil. A card where p lacks only a
// slot of its key is added to reserved, so that the partitions behind p skip it. If they overtook p, they
// could keep the semaphore from the less urgent run that holds that slot.
func (e *Engine) chooseWorker(p *partition, reserved *[]*card) *worker {
	var best *worker
	for _, kc := range p.job.key.copies {
		if !e.mayRun(p, kc) || p.bound != nil && p.bound != kc || slices.Contains(*reserved, kc.card) {
			continue
		}
		w := kc.card.idleWorker(p.job.Priority.class(), e.switches.SingleWorker)
		switch {
		case w == nil:
		case kc.freeSlots == 0:
			*reserved = append(*reserved, kc.card)
		case best == nil || kc.card.busyWorkers() < best.card.busyWorkers():
			best = w
		}
	}
	return best
}

// hasCard reports whether the partition's key is ready on a card that suits it.
func (e *Engine) hasCard(p *partition) bool {
	return slices.ContainsFunc(p.job.key.copies, func(kc *keyCopy) bool { return e.mayRun(p, kc) })
}

// mayRun keeps a partition off the card where it last failed, unless no other
// card has its key or can take it.
func (e *Engine) mayRun(p *partition, kc *keyCopy) bool {
	j := p.job
	if !kc.isReady() || !j.mayUse(kc.card) {
		return false
	}
	return kc.card != p.failedOn || !slices.ContainsFunc(e.cards, func(c *card) bool {
		return c != kc.card && j.mayUse(c) && (j.key.copies[c.index].isReady() || !j.isRefusedBy(c))
	})
}
