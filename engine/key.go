package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
)

// smallLogDomain is the log2 of the largest domain for which a card keeps a
// workspace and room for keys in reserve.
const smallLogDomain = 20

// A key is an opened Key. It lives while a job refers to it or a card holds it.
type key struct {
	name   string
	ctx    context.Context // ends when the key is forgotten
	cancel context.CancelFunc

	// These three are set once, when Open has returned.
	prover       prover
	form         snark.Form
	small        bool
	witnessBytes int64 // in whole pages

	copies       []*keyCopy // by card index; nil where there is none
	jobs         int        // the reference count
	unproved     int        // partitions of those jobs
	lastUsed     time.Time
	lastPriority Priority // of the job that ended last
	proven       bool     // it has given a valid proof
	wanted       bool     // it was preloaded, or has served the critical lane
}

type copyState int

const (
	planning copyState = iota
	loading
	ready
	draining // it takes no more partitions, and is closed after its last
	closing
	gone
)

// A keyCopy is a key on one card.
type keyCopy struct {
	key       *key
	card      *card
	state     copyState
	loaded    backend.Key
	placement backend.Placement
	slots     int

	attempts int  // under way
	lentTo   int  // loads that share its streamed points
	stuck    bool // a call that uses it has hung, so it may never go
	damaged  bool

	stageTurn *semaphore.Weighted
	stager    *watchdog // of the attempt that is in Stage
	runs      int       // attempts that hold a slot
}

func (kc *keyCopy) isReady() bool { return kc != nil && kc.state == ready }

// isGone reports whether there is no use in waiting for the copy to go.
func (kc *keyCopy) isGone() bool { return kc == nil || kc.state == gone || kc.stuck }

func (k *key) isGone() bool {
	return !slices.ContainsFunc(k.copies, func(kc *keyCopy) bool { return !kc.isGone() })
}

func (kc *keyCopy) event(kind EventKind) Event {
	return Event{Kind: kind, Key: kc.key.name, Partition: -1, Device: kc.card.info.Ordinal, Worker: -1}
}

// acquireKey adds a job's reference to its key, which it starts to open if need be.
func (e *Engine) acquireKey(j *job) *key {
	k := e.keys[j.Key.Name]
	if k == nil {
		k = &key{name: j.Key.Name, copies: make([]*keyCopy, len(e.cards))}
		k.ctx, k.cancel = context.WithCancel(e.ctx)
		e.keys[k.name] = k
		e.startOpening(k, j.Key)
	}
	k.jobs++
	k.unproved += j.unproved
	k.wanted = k.wanted || j.isPreload() || j.Priority == PriorityCritical
	return k
}

func (e *Engine) startOpening(k *key, spec Key) {
	open := e.open
	e.spawn(func() commit {
		opened, err := open(k.ctx, spec)
		if err == nil && opened.isInsecure() {
			e.keyLog().Warn("this is an insecure development key: anyone can forge its proofs", "key", k.name)
		}
		form := snark.Plain
		if err == nil {
			form, err = e.chooseForm(k, opened)
		}
		return func() {
			if err != nil {
				e.failKey(k, fmt.Errorf("opening key %s: %w", k.name, err))
				return
			}
			sys := opened.system()
			k.form = form
			k.prover, k.small, k.witnessBytes = opened, sys.LogDomain() <= smallLogDomain, roundToPages(sys.WitnessBytes())
		}
	})
}

// chooseForm switches a key that has just been opened to its derived form, if it has
// one and every device can use it. It runs without the mutex.
func (e *Engine) chooseForm(k *key, opened prover) (snark.Form, error) {
	p, ok := opened.(*groth16Prover)
	for _, c := range e.cards {
		_, derives := c.device.(snark.Deriver)
		ok = ok && derives
	}
	if !ok || e.cfg.PlainKeys {
		return snark.Plain, nil
	}
	best, err := p.key.PreferDerived(k.ctx)
	if err != nil {
		return snark.Plain, err
	}
	if p.key = best; best.Form() != snark.Plain {
		e.keyLog().Info("using a derived key", "key", k.name, "from", best.DerivedName())
	}
	return best.Form(), nil
}

// failKey ends every job of a key that is bad, and forgets the key.
func (e *Engine) failKey(k *key, err error) {
	for _, j := range e.jobs {
		if j.key == k {
			e.finish(j, classify(ErrBadKey, err))
		}
	}
	e.forget(k)
}

// forget frees a key that has no jobs. Its name is free for another at once.
func (e *Engine) forget(k *key) {
	if e.keys[k.name] == k {
		delete(e.keys, k.name)
	}
	k.cancel()
	for _, kc := range k.copies {
		e.evict(kc, "it is no longer wanted")
	}
}

// evict starts to free a copy, if it is ready. One that is still loading is
// judged when its load ends.
func (e *Engine) evict(kc *keyCopy, reason string) {
	if !kc.isReady() {
		return
	}
	kc.state = draining
	if !e.closed {
		e.counters.KeyEvictions++
		e.keyLog().Info("evicting a key", "key", kc.key.name, "device", kc.card.info.Ordinal, "reason", reason)
	}
}

// closeKeys closes the copies that have drained, and forgets the keys that
// nothing refers to.
func (e *Engine) closeKeys() {
	for _, kc := range e.copies {
		if kc.state == draining && kc.attempts == 0 && kc.lentTo == 0 {
			e.startClosing(kc)
		}
	}
	for _, k := range e.keys {
		if k.jobs == 0 && k.prover != nil && k.isGone() {
			e.forget(k)
		}
	}
}

func (e *Engine) startClosing(kc *keyCopy) {
	kc.state = closing
	e.spawnOn(kc.card, loadPatience*e.cfg.Watchdog, func() { kc.stuck = true }, func(dog *watchdog) commit {
		event := kc.event(KeyEvicted)
		event.Err = kc.loaded.Close()
		dog.pause()
		e.emit(event)
		return func() {
			e.removeCopy(kc)
			e.noteLayoutChange()
			if event.Err != nil && kc.card.fault == nil {
				e.cfg.Logger.Warn("cannot free a key", "key", kc.key.name, "device", kc.card.info.Ordinal, "error", event.Err)
				e.strike(kc.card, event.Err)
			}
		}
	})
}

func (e *Engine) removeCopy(kc *keyCopy) {
	kc.state = gone
	kc.key.copies[kc.card.index] = nil
	e.copies = remove(e.copies, kc)
}

// noteLayoutChange records that a key has taken or given up memory.
func (e *Engine) noteLayoutChange() {
	e.layout++
	e.epoch++
}
