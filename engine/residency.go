package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine/internal/residency"
)

// This file describes the engine to package residency, and carries its choices out.

// A layout lists the copies that hold memory. A card's refusal stays valid until the layout changes.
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

// lacksMemory reports whether a job has no card, and one has refused it for lack of memory. No later
// job's key may then take the memory that is freed for it.
func (j *job) lacksMemory() bool {
	return slices.ContainsFunc(j.refusals, func(r refusal) bool {
		return r.answer != residency.Unasked && r.answer != residency.Never
	}) && !j.isReady()
}

// waitsForKeysToIdle reports whether the job's key must wait for other keys to become idle. Starting
// later jobs on large keys would prolong that wait.
func (j *job) waitsForKeysToIdle() bool {
	return j.decision != residency.Evict && j.decision != residency.AwaitEviction && j.lacksMemory() &&
		!slices.ContainsFunc(j.key.copies, func(kc *keyCopy) bool { return kc != nil && kc.state == loading })
}

// isRefusedOrYielding reports whether the last residency decision for the job was Refuse or Yield.
func (j *job) isRefusedOrYielding() bool {
	return j.decision == residency.Refuse || j.decision == residency.Yield
}

func (j *job) isRefusedBy(c *card) bool {
	return j.refusals[c.index].err != nil && j.isRefusedOrYielding()
}

// startLoads finds cards first for the jobs that have none, and then for those that could use more.
func (e *Engine) startLoads() {
	var replicable []*job
	var retries []time.Duration
	blocked := false
	for _, j := range e.jobs {
		switch {
		case j.ended || j.key.opened == nil:
		case j.isReady():
			if j.keyReady.IsZero() {
				j.keyReady = time.Now()
			}
			if j.isPreload() && len(e.candidates(j)) == 0 {
				e.finish(j, nil)
			} else if !blocked && len(e.cards) > 1 {
				replicable = append(replicable, j)
			}
		case !blocked:
			if e.seekCard(j, &retries); j.decision == residency.Refuse {
				e.finish(j, e.lastRefusal(j))
			}
			blocked = !j.ended && j.lacksMemory()
		}
	}
	e.replicateKeys(replicable, &retries)
	e.evictIdleKeys(&retries)
	if e.evictionTimer != nil {
		e.evictionTimer.Stop()
	}
	if len(retries) > 0 {
		e.evictionTimer = time.AfterFunc(slices.Min(retries), func() { e.update(func() {}) })
	}
}

// replicateKeys puts keys on more cards, as far as their jobs have the partitions to
// use them. Only a key's first job is considered.
func (e *Engine) replicateKeys(jobs []*job, retries *[]time.Duration) {
	var seen []*key
	for _, j := range jobs {
		k := j.key
		wanted := j.isPreload() || j.retried
		if j.only == nil && !slices.Contains(seen, k) {
			seen = append(seen, k)
			wanted = wanted || k.small || k.unproved > len(k.readyCopies())
		}
		if !wanted {
			continue
		}
		if e.seekCard(j, retries); j.isPreload() && j.isRefusedOrYielding() {
			e.finish(j, nil)
		}
	}
}

// evictIdleKeys frees a large key that has been idle for KeyIdleTime, if a busy key on the same card
// streams points that could use its VRAM. Keys that were preloaded or serve urgent jobs stay.
func (e *Engine) evictIdleKeys(retries *[]time.Duration) {
	for _, kc := range e.copies {
		k := kc.key
		streams := func(other *keyCopy) bool {
			return other.card == kc.card && other.isReady() && other.key.unproved > 0 && other.loaded.Placement().StreamedBytes > 0
		}
		if !kc.isReady() || k.jobs > 0 || k.small || k.keepLoaded || k.lastPriority >= PriorityHigh || !slices.ContainsFunc(e.copies, streams) {
			continue
		}
		if left := e.cfg.KeyIdleTime - time.Since(k.lastUsed); left > 0 {
			*retries = append(*retries, left)
		} else {
			e.evict(kc, "it is idle, and another key can use its memory")
		}
	}
}

// seekCard asks package residency for the next step towards loading a job's key on a card, and takes it.
// One large key loads at a time, which keeps each plan valid and lets the copies of a development key
// share its computed points. A small key need not wait for that load.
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
	switch j.decision = choice.Action; {
	case j.decision == residency.Load:
		e.startPlan(j, e.cards[choice.Card])
	case j.decision == residency.AwaitLoad && demand.Required && slices.ContainsFunc(demand.Candidates, isUnasked):
		e.preemptLoad(j)
	case j.decision == residency.Evict:
		victim := e.copies[choice.Victim]
		e.evict(victim, "key "+j.key.name+" needs its memory")
		// Requeue the victim's less urgent partitions: streaming from a slow disk, they might outlast
		// this job's deadline.
		e.requeue(victim.card.attempts, func(a *attempt) bool { return a.key == victim && a.class > demand.Class })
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
		k, placement, state := kc.key, kc.placement, residency.Unloading
		switch {
		case kc.stuck || kc.state == planning:
			continue
		case kc.state == loading:
			state = residency.Loading
		case kc.state == ready:
			placement, state = kc.loaded.Placement(), residency.Ready
		}
		rank := residency.NoJob
		if k.jobs > 0 {
			rank = slices.IndexFunc(e.jobs, func(j *job) bool { return j.key == k })
		}
		copies = append(copies, residency.Copy{
			ID: i, Card: kc.card.index, State: state, Own: k == own, Small: k.small, KeepLoaded: k.keepLoaded,
			Rank: rank, Idle: time.Since(k.lastUsed), Class: k.lastPriority.class(),
			DeviceBytes: placement.DeviceBytes, HoldsHost: k.hostBytes > 0 || k.usedHostMemory && state != residency.Ready, WitnessBytes: k.witnessBytes,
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
