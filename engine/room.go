package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/device"
)

// This file decides which key goes on which card, and which key makes way.
//
// A job whose key is on no card may evict any key that no earlier job needs. So
// within a priority keys switch between whole jobs, while a more urgent job
// suspends the others between two partitions. The first job in rank never waits
// for another, which rules out deadlock. A key that is on one card spreads to
// others only at the expense of keys that have no job at all.

// urgentKeyLinger is how long a key outlasts an urgent job against less urgent
// ones. A node may send the partitions of one deadline as a job each, one after
// another, and two keys would be reloaded for each of them.
const urgentKeyLinger = 10 * time.Second

// A roomSearch is the state of a job's search for cards to hold its key.
type roomSearch struct {
	refusals   []refusal // by card index
	awaited    *keyCopy  // it is going, and the search resumes when it has
	everywhere bool      // a partition failed, and should have another card

	// These two are set only while the key is on no card that the job may use.
	short   bool // room is being made, which no later job's key may take
	blocked bool // it waits for earlier jobs, so later ones should not start
}

// A refusal is a card's last answer to a job that it could not take.
type refusal struct {
	err    error
	final  bool   // waiting cannot help
	epoch  uint64 // otherwise, ask again once this has passed
	faults int
}

func (s *roomSearch) refusedBy(c *card) bool { return s.refusals[c.index].err != nil }

// startLoads serves the jobs that have no card, and then those that could use more.
func (e *Engine) startLoads() {
	var served []*job
	held := false
	for _, j := range e.jobs {
		switch {
		case j.over || j.key.opened == nil:
		case j.isReady():
			j.search.short, j.search.blocked = false, false
			if j.keyReady.IsZero() {
				j.keyReady = time.Now()
			}
			if j.isPreload() && !e.hasUntriedCard(j) {
				e.finish(j, nil)
			} else if !held && len(e.cards) > 1 {
				served = append(served, j)
			}
		case !held:
			if err := e.lastRefusal(j); err != nil {
				e.finish(j, err)
				continue
			}
			e.seekCard(j)
			held = j.search.short
		}
	}
	e.spreadKeys(served)
}

// spreadKeys puts keys on more cards, as far as their jobs have the partitions to
// use them. The first job of a key speaks for the rest.
func (e *Engine) spreadKeys(jobs []*job) {
	var seen []*key
	for _, j := range jobs {
		k := j.key
		wanted := j.isPreload() || j.search.everywhere
		if j.only == nil && !slices.Contains(seen, k) {
			seen = append(seen, k)
			wanted = wanted || k.Small || k.unproved > len(k.readyCopies())
		}
		if wanted {
			e.seekCard(j)
		}
	}
}

func (k *key) readyCopies() []*keyCopy {
	var copies []*keyCopy
	for _, kc := range k.copies {
		if kc.isReady() {
			copies = append(copies, kc)
		}
	}
	return copies
}

func (e *Engine) hasUntriedCard(j *job) bool {
	return slices.ContainsFunc(e.cards, func(c *card) bool {
		return j.mayUse(c) && !j.key.copies[c.index].isReady() && !j.search.refusedBy(c)
	})
}

// lastRefusal returns the error of a job that every card has refused for good.
func (e *Engine) lastRefusal(j *job) (err error) {
	for _, c := range e.cards {
		if !j.mayUse(c) {
			continue
		}
		r := j.search.refusals[c.index]
		if !r.final {
			return nil
		}
		err = r.err
	}
	return err
}

// seekCard starts to load a job's key on the emptiest card that it has not just
// asked. One large key loads at a time, which keeps each plan true and lets the
// copies share streamed points. A small key need not wait for it.
func (e *Engine) seekCard(j *job) {
	if e.loading[j.key.Small] != nil || !j.search.awaited.isGone() {
		return
	}
	var best *card
	var bestAsked uint64
	var bestBytes int64
	for _, c := range e.cards {
		r := j.search.refusals[c.index]
		if !j.mayUse(c) || j.key.copies[c.index] != nil || r.final || r.err != nil && r.epoch == e.epoch {
			continue
		}
		bytes := e.bytesOn(c)
		if best == nil || r.epoch < bestAsked || r.epoch == bestAsked && bytes < bestBytes {
			best, bestAsked, bestBytes = c, r.epoch, bytes
		}
	}
	if best != nil {
		e.startPlan(j, best)
	}
}

func (e *Engine) bytesOn(c *card) (bytes int64) {
	for _, kc := range e.copies {
		if kc.card == c {
			bytes += kc.placement.DeviceBytes
		}
	}
	return bytes
}

// rereadPlacements follows a load, for which a card may have taken back memory that
// only sped its other keys up.
func (e *Engine) rereadPlacements(c *card) {
	for _, kc := range e.copies {
		if kc.card == c && kc.isReady() {
			kc.placement = kc.loaded.Placement()
		}
	}
}

func isShortage(err error) bool {
	return errors.Is(err, device.ErrNoRoom) || errors.Is(err, errOverBudget)
}

// makeRoom answers a shortage: it evicts a key, or else records the refusal.
func (e *Engine) makeRoom(l *load, shortage error) {
	j := l.job
	required := !j.isReady()
	j.search.short = required
	var victim *keyCopy
	final := true
	for _, kc := range e.copies {
		switch {
		case !e.isInTheWay(kc, l, shortage):
		case kc.state == draining || kc.state == closing:
			e.awaitEviction(j, kc)
			return
		case kc.key == j.key || kc.key.isProtected() && !j.key.Small && j.Priority != PriorityCritical:
		case kc.state == loading || kc.key.jobs > 0 && (!required || e.isNeededBefore(kc.key, j)):
			final = false
		case kc.key.lingerTime(j) > 0:
			final = false
			time.AfterFunc(kc.key.lingerTime(j), func() { e.update(func() { e.epoch++ }) })
		case victim == nil || evictsBefore(kc.key, victim.key):
			victim = kc
		}
	}
	if victim != nil {
		e.evict(victim, "key "+j.key.name+" needs its memory")
		e.awaitEviction(j, victim)
		return
	}
	r := &j.search.refusals[l.copy.card.index]
	r.final, r.epoch = final, e.epoch
	r.err = fmt.Errorf("%w: key %s does not fit %v: %w; free the card's memory, or raise the VRAM limit or the memory budget",
		ErrOutOfMemory, j.key.name, l.copy.card, shortage)
	j.search.blocked = required && !final
}

func (e *Engine) awaitEviction(j *job, kc *keyCopy) {
	j.search.awaited, j.search.short, j.search.blocked = kc, !j.isReady(), false
}

// isInTheWay reports whether freeing a copy could ease a load's shortage.
func (e *Engine) isInTheWay(kc *keyCopy, l *load, shortage error) bool {
	k, sameCard := l.copy.key, kc.card == l.copy.card
	switch {
	case kc.stuck || kc.state == planning:
		return false
	case errors.Is(shortage, device.ErrNoRoom):
		return sameCard
	case k.witnessBytes+e.memory.reserve > e.memory.limit:
		return false // nothing can help
	}
	holdsHost := kc.placement.HostBytes > 0 || kc.placement.SharesHost || kc.key.witnessBytes > k.witnessBytes
	return holdsHost || sameCard && l.copy.placement.HostBytes > 0
}

// isProtected reports whether the key is kept from large keys. Evicting it would
// gain them little, and delay the next critical job.
func (k *key) isProtected() bool { return k.Small && k.wanted }

// lingerTime returns how much longer the key is kept from job j.
func (k *key) lingerTime(j *job) time.Duration {
	if k.jobs > 0 || k.lastPriority.class() >= j.Priority.class() {
		return 0
	}
	return urgentKeyLinger - time.Since(k.lastUsed)
}

func (e *Engine) isNeededBefore(k *key, j *job) bool {
	return slices.ContainsFunc(e.jobs, func(other *job) bool { return other.key == k && compareJobs(other, j) < 0 })
}

// evictsBefore orders victims: protected keys last, idle ones first, then by age.
func evictsBefore(a, b *key) bool {
	switch {
	case a.isProtected() != b.isProtected():
		return b.isProtected()
	case (a.jobs == 0) != (b.jobs == 0):
		return a.jobs == 0
	}
	return a.lastUsed.Before(b.lastUsed)
}

// staleCopy returns the oldest large key on a card that has long been idle, or is
// going anyway, or nil. It is worth evicting to stream less of another.
func (e *Engine) staleCopy(c *card) *keyCopy {
	var oldest *keyCopy
	for _, kc := range e.copies {
		k := kc.key
		switch {
		case kc.card != c || k.Small || kc.placement.FixedBytes == 0:
		case kc.state == draining || kc.state == closing:
			return kc
		case kc.state != ready || k.jobs > 0 || time.Since(k.lastUsed) < e.cfg.KeyIdleTime:
		case oldest == nil || k.lastUsed.Before(oldest.key.lastUsed):
			oldest = kc
		}
	}
	return oldest
}
