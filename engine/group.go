package engine

import (
	"math"
	"slices"

	"github.com/kilnzk/kiln/engine/internal/budget"
)

// Most of a key's points belong to bit variables. A card reads those once for a whole group of
// partitions, in a shared pass, so it must know the group's members before a worker takes the first. A
// partition of such a key is therefore bound to a card when its synthesis starts, and enqueued there when
// that ends. It stays bound until its result is collected.
//
// The backend lets no run wait for one that is not enqueued, and every enqueued one gets a worker
// or is released. So a shortage of buffers makes groups smaller, and cannot deadlock.

// isGrouped reports whether a partition is to be bound to a card, to join a group. One that is retried
// runs alone.
func (e *Engine) isGrouped(p *partition) bool {
	return p.failures == 0 && slices.ContainsFunc(p.job.key.copies, func(kc *keyCopy) bool {
		return e.mayRun(p, kc) && kc.placement.MaxGroupSize > 0 && !kc.card.ungrouped
	})
}

// canBind reports whether a card has room for another partition of a class. It takes one full group plus
// a partition for each worker, so that it has work when a pass ends.
func (e *Engine) canBind(kc *keyCopy, class int) bool {
	return kc.card.bound[class] < min(kc.placement.MaxGroupSize, e.affordableGroup(kc.key))+e.cfg.WorkersPerDevice
}

// affordableGroup returns the size of group with which the cards leave room in the budget for the largest
// witness of another loaded key. A group frees no buffer until its pass ends, and an urgent job must not
// wait for that. It is at least a seal proof's partitions, since smaller groups multiply the passes.
func (e *Engine) affordableGroup(k *key) int {
	const least = 10
	var largest int64
	for _, kc := range e.copies {
		if kc.key != k && kc.isReady() {
			largest = max(largest, kc.key.witnessBytes)
		}
	}
	if largest <= k.witnessBytes {
		return math.MaxInt
	}
	keys, _, _ := e.memory.budget.Usage()
	room := e.cfg.MemoryBudget - e.cfg.fixedKeyCache() - budget.CriticalReserve - keys - largest
	return max(least, int(room/max(1, k.witnessBytes))/len(e.cards)-e.cfg.WorkersPerDevice)
}

func (e *Engine) bind(p *partition, kc *keyCopy) {
	p.bound = kc
	kc.card.bound[p.job.Priority.class()]++
	if !p.job.hasPreferredCopy() {
		p.job.preferred = kc
	}
}

func (j *job) hasPreferredCopy() bool { return j.preferred.isReady() }

// chooseCopy returns the copy to bind p to, among those for which hasRoom is true, or nil. That is the
// job's preferred copy if the job stays on one card, and otherwise the one with the fewest partitions.
func (e *Engine) chooseCopy(p *partition, hasRoom func(*keyCopy) bool) *keyCopy {
	j, class := p.job, p.job.Priority.class()
	var best *keyCopy
	for _, kc := range j.key.copies {
		if e.mayRun(p, kc) && hasRoom(kc) && (best == nil || kc.card.bound[class] < best.card.bound[class]) {
			best = kc
		}
	}
	switch {
	case best == nil || best == j.preferred || !e.staysOnOneCard(j):
		return best
	case hasRoom(j.preferred):
		return j.preferred
	}
	return nil
}

// staysOnOneCard reports whether j's class has enough other jobs to keep the other cards that hold j's
// key busy. Splitting j then gains nothing, and costs a pass on each card in place of one.
func (e *Engine) staysOnOneCard(j *job) bool {
	if !j.hasPreferredCopy() {
		return false
	}
	idle := slices.DeleteFunc(j.key.readyCopies(), func(kc *keyCopy) bool { return kc == j.preferred || !j.mayUse(kc.card) })
	unstarted := 0
	for _, other := range e.jobs {
		switch {
		case other == j || other.Priority.class() != j.Priority.class():
		case other.hasPreferredCopy():
			idle = slices.DeleteFunc(idle, func(kc *keyCopy) bool { return kc.card == other.preferred.card })
		case len(other.todo) > 0 && other.isReady():
			unstarted++
		}
	}
	return unstarted >= len(idle)
}

// rebalance gives each card that has run out of a class's work the last job that waits whole on another
// card. Groups hold several jobs, which a slower card would otherwise keep to the end.
func (e *Engine) rebalance(class int) {
	queue := e.classes[class].queue
	for _, c := range e.cards {
		if c.bound[class] > 0 || c.ungrouped || c.idleWorker(class, e.switches.SingleWorker) == nil {
			continue
		}
		// A job's partitions are adjacent in the queue.
		for end := len(queue); end > 0; end-- {
			j := queue[end-1].job
			kc, partitions := j.key.copies[c.index], queue[max(0, end-j.unproved):end]
			// Its card must keep other work, or the two could take the job from each other for ever.
			stays := func(p *partition) bool {
				return p.job != j || p.bound == nil || p.bound.card.bound[class] <= j.unproved || !e.mayRun(p, kc)
			}
			if j.ended || len(partitions) < j.unproved || slices.ContainsFunc(partitions, stays) || kc.freeSlots == 0 {
				continue
			}
			j.preferred = kc
			for _, p := range partitions {
				e.unbind(p)
				e.bind(p, kc)
			}
			break
		}
	}
}

// A passRecord holds a card's latest shared passes, and which of them failed. Their runs are verified in
// any order, and a wrong result counts against the card only after its retry, by when later passes have ended.
type passRecord struct {
	latest []uint64 // in the order of their first results
	failed []uint64
}

// note records the pass that gave a result. It ignores zero, which is that of an ungrouped run.
func (r *passRecord) note(pass uint64) {
	const kept = 64
	if pass != 0 && !slices.Contains(r.latest, pass) {
		r.latest = append(r.latest[max(0, len(r.latest)-kept+1):], pass)
	}
}

// markFailed records that a pass gave a wrong result, and reports whether that is new.
func (r *passRecord) markFailed(pass uint64) bool {
	if slices.Contains(r.failed, pass) {
		return false
	}
	r.failed = append(r.failed, pass)
	return true
}

// keepFailing reports whether failuresToRetire passes in a row have failed.
func (r *passRecord) keepFailing() bool {
	inARow := 0
	for _, pass := range r.latest {
		if !slices.Contains(r.failed, pass) {
			inARow = 0
		} else if inARow++; inARow == failuresToRetire {
			return true
		}
	}
	return false
}
