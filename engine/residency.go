package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine/internal/residency"
)

// This file describes the engine to package residency, and carries its choices out.

// A layout lists the copies that hold memory. A card's answer holds while that is the same.
type layout []layoutEntry

type layoutEntry struct {
	copy           *keyCopy
	loading, stuck bool
}

func (e *Engine) layout() (l layout) {
	for _, kc := range e.copies {
		if kc.state != planning {
			l = append(l, layoutEntry{kc, kc.state == loading, kc.stuck})
		}
	}
	return l
}

// A refusal is a card's last answer to a job whose key it did not take.
type refusal struct {
	answer residency.Answer
	err    error
	layout layout
	faults int // loads that failed
}

// isShort reports whether a job has no card, and one has refused it for lack of memory.
// What is freed for it, no later job's key may take.
func (j *job) isShort() bool {
	return slices.ContainsFunc(j.refusals, func(r refusal) bool {
		return r.answer != residency.Unasked && r.answer != residency.Never
	}) && !j.isReady()
}

// waitsForKeysToIdle reports whether later jobs on large keys would prolong a job's wait.
func (j *job) waitsForKeysToIdle() bool {
	return j.step != residency.Evict && j.step != residency.AwaitEviction && j.isShort() &&
		!slices.ContainsFunc(j.key.copies, func(kc *keyCopy) bool { return kc != nil && kc.state == loading })
}

// isSettled reports whether the last residency decision for the job was Refuse or Yield.
func (j *job) isSettled() bool { return j.step == residency.Refuse || j.step == residency.Yield }

func (j *job) isRefusedBy(c *card) bool { return j.refusals[c.index].err != nil && j.isSettled() }

// startLoads serves the jobs that have no card, and then those that could use more.
func (e *Engine) startLoads() {
	var served []*job
	var retries []time.Duration
	held := false
	for _, j := range e.jobs {
		switch {
		case j.over || j.key.opened == nil:
		case j.isReady():
			if j.keyReady.IsZero() {
				j.keyReady = time.Now()
			}
			if j.isPreload() && len(e.candidates(j)) == 0 {
				e.finish(j, nil)
			} else if !held && len(e.cards) > 1 {
				served = append(served, j)
			}
		case !held:
			if e.seekCard(j, &retries); j.step == residency.Refuse {
				e.finish(j, e.lastRefusal(j))
			}
			held = !j.over && j.isShort()
		}
	}
	e.spreadKeys(served, &retries)
	e.evictIdleKeys(&retries)
	if e.lingering != nil {
		e.lingering.Stop()
	}
	if len(retries) > 0 {
		e.lingering = time.AfterFunc(slices.Min(retries), func() { e.update(func() {}) })
	}
}

// spreadKeys puts keys on more cards, as far as their jobs have the partitions to
// use them. Only a key's first job is considered.
func (e *Engine) spreadKeys(jobs []*job, retries *[]time.Duration) {
	var seen []*key
	for _, j := range jobs {
		k := j.key
		wanted := j.isPreload() || j.redone
		if j.only == nil && !slices.Contains(seen, k) {
			seen = append(seen, k)
			wanted = wanted || k.small || k.unproved > len(k.readyCopies())
		}
		if !wanted {
			continue
		}
		if e.seekCard(j, retries); j.isPreload() && j.isSettled() {
			e.finish(j, nil)
		}
	}
}

// evictIdleKeys frees a large key that has been idle for KeyIdleTime, where its circuit takes the
// place of points that a busy key streams. Keys that were preloaded or serve urgent jobs stay.
func (e *Engine) evictIdleKeys(retries *[]time.Duration) {
	for _, kc := range e.copies {
		k := kc.key
		streams := func(other *keyCopy) bool {
			return other.card == kc.card && other.isReady() && other.key.unproved > 0 && other.loaded.Placement().StreamedBytes > 0
		}
		if !kc.isReady() || k.jobs > 0 || k.small || k.wanted || k.lastPriority >= PriorityHigh || !slices.ContainsFunc(e.copies, streams) {
			continue
		}
		if left := e.cfg.KeyIdleTime - time.Since(k.lastUsed); left > 0 {
			*retries = append(*retries, left)
		} else {
			e.evict(kc, "it is idle, and another key can use its memory")
		}
	}
}

// seekCard takes the next step towards a card for a job's key. One large key loads at a time, which
// keeps each plan true and lets the copies share a computed key's points. A small key need not wait
// for it.
func (e *Engine) seekCard(j *job, retries *[]time.Duration) {
	demand := residency.Demand{
		Class: j.Priority.class(), Critical: j.Priority == PriorityCritical, Small: j.key.small, WitnessBytes: j.key.witnessBytes,
		Required: !j.isReady(), LoaderBusy: e.loading[j.key.small] != nil, Candidates: e.candidates(j),
	}
	demand.Rank, _ = slices.BinarySearchFunc(e.jobs, j, compareJobs)
	var copies []residency.Copy
	if len(demand.Candidates) > 0 {
		copies = e.describeCopies(j.key)
	}
	choice := residency.Choose(demand, copies)
	switch j.step = choice.Action; {
	case j.step == residency.Load:
		e.startPlan(j, e.cards[choice.Card])
	case j.step == residency.AwaitLoad && demand.Required && slices.ContainsFunc(demand.Candidates, isUnasked):
		e.makeWayFor(j)
	case j.step == residency.Evict:
		victim := e.copies[choice.Victim]
		e.evict(victim, "key "+j.key.name+" needs its memory")
		// From a slow disk, the partitions on the card might take longer than an urgent job has.
		e.withdraw(victim.card.attempts, func(a *attempt) bool { return a.key == victim && a.class > demand.Class })
	case choice.Retry > 0:
		*retries = append(*retries, choice.Retry)
	}
}

func isUnasked(c residency.Candidate) bool { return c.Answer == residency.Unasked }

func (e *Engine) candidates(j *job) (candidates []residency.Candidate) {
	for _, c := range e.cards {
		kc, r := j.key.copies[c.index], &j.refusals[c.index]
		candidate := residency.Candidate{Card: c.index}
		switch {
		case !j.mayUse(c) || kc.isReady():
			continue
		case kc != nil:
			candidate.Answer = residency.Pending
		case r.answer == residency.Never || r.answer != residency.Unasked && slices.Equal(r.layout, e.layout()):
			candidate.Answer = r.answer
		}
		candidates = append(candidates, candidate)
	}
	return candidates
}

// describeCopies leaves out the copies that hold nothing yet, or will never give it up.
// An ID is an index of e.copies.
func (e *Engine) describeCopies(own *key) (copies []residency.Copy) {
	for i, kc := range e.copies {
		k, placement, state := kc.key, kc.placement, residency.Leaving
		switch {
		case kc.stuck || kc.state == planning:
			continue
		case kc.state == loading:
			state = residency.Arriving
		case kc.state == ready:
			placement, state = kc.loaded.Placement(), residency.Ready
		}
		rank := residency.NoJob
		if k.jobs > 0 {
			rank = slices.IndexFunc(e.jobs, func(j *job) bool { return j.key == k })
		}
		copies = append(copies, residency.Copy{
			ID: i, Card: kc.card.index, State: state, Own: k == own, Small: k.small, Wanted: k.wanted,
			Rank: rank, Idle: time.Since(k.lastUsed), Class: k.lastPriority.class(),
			DeviceBytes: placement.DeviceBytes, HoldsHost: k.hostBytes > 0 || k.tookHost && state != residency.Ready, WitnessBytes: k.witnessBytes,
		})
	}
	return copies
}

// lastRefusal returns the error of a job that every card has refused for good. It names the cards
// that are out of service too, since one of them may have been the card for this key.
func (e *Engine) lastRefusal(j *job) error {
	var refusal, faults error
	for _, c := range e.cards {
		if j.mayUse(c) {
			refusal = j.refusals[c.index].err
		} else if c.fault != nil && j.only == nil {
			faults = errors.Join(faults, classify(ErrDeviceFault, c.fault))
		}
	}
	if faults == nil {
		return refusal
	}
	return errors.Join(refusal, faults)
}
