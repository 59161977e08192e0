package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A key is an opened Key. It lives while a job refers to it or a card holds it.
type key struct {
	name   string
	owner  keyOwner        // of the job that opened it
	ctx    context.Context // ends when the key is forgotten
	cancel context.CancelFunc

	// These are set once, when Open has returned.
	opened       *frontend.Key
	tag          any
	small        bool
	bufferBytes  int64 // of a witness buffer, in whole pages
	witnessBytes int64 // bufferBytes plus HeapBytes, which is what the budget counts

	copies         []*keyCopy // by card index; nil where there is none
	hostBytes      int64      // of the budget, for its points
	usedHostMemory bool       // hostBytes has been above zero
	jobs           int        // the reference count
	unproved       int        // partitions of those jobs
	lastUsed       time.Time
	lastPriority   Priority // of the job that ended last
	gaveValidProof bool     // it has given a valid proof
	keepLoaded     bool     // it was preloaded, or has served the critical class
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
	freeSlots int

	attempts int  // under way
	stuck    bool // a call that uses it has hung, so it may never be freed
	damaged  bool
}

func (kc *keyCopy) isReady() bool { return kc != nil && kc.state == ready }

// isGone reports whether the copy has been freed or never will be, so that nothing should wait for it.
func (kc *keyCopy) isGone() bool { return kc == nil || kc.state == gone || kc.stuck }

func (k *key) isSerial() bool { return k.opened.Serial != nil && k.opened.Serial() }

func (k *key) witnessIn(b *buffer) []byte { return b.bytes[:k.opened.WitnessBytes()] }

func (k *key) readyCopies() []*keyCopy {
	return slices.DeleteFunc(slices.Clone(k.copies), func(kc *keyCopy) bool { return !kc.isReady() })
}

func (k *key) isGone() bool {
	return !slices.ContainsFunc(k.copies, func(kc *keyCopy) bool { return !kc.isGone() })
}

func (kc *keyCopy) event(kind EventKind) Event {
	return Event{Kind: kind, Key: kc.key.name, KeyTag: kc.key.tag, Partition: -1, Device: kc.card.info.Ordinal, Worker: -1}
}

// acquireKey adds a job's reference to its key, which it starts to open if need be.
func (e *Engine) acquireKey(j *job) *key {
	k := e.keys[j.Key.Name]
	if k == nil {
		k = &key{name: j.Key.Name, owner: j.owner, copies: make([]*keyCopy, len(e.cards))}
		k.ctx, k.cancel = context.WithCancel(e.ctx)
		e.keys[k.name] = k
		e.startOpening(k, j)
	}
	k.jobs++
	k.unproved += j.unproved
	k.keepLoaded = k.keepLoaded || j.isPreload() || j.Priority == PriorityCritical
	return k
}

func (e *Engine) startOpening(k *key, j *job) {
	e.spawn(func() commit {
		var opened *frontend.Key
		var tag any
		err := callRecovering(func() (err error) {
			opened, tag, err = e.open(k.ctx, j)
			return err
		})
		if err != nil {
			return func() { e.failKey(k, fmt.Errorf("opening key %s: %w", k.name, err)) }
		}
		if opened.Insecure {
			e.keyLog().Warn("this is an insecure development key: anyone can forge its proofs", "key", k.name)
		}
		if opened.DerivedFrom != "" {
			e.keyLog().Info("using a derived key", "key", k.name, "from", opened.DerivedFrom)
		}
		return func() {
			k.opened, k.tag, k.small, k.bufferBytes = opened, tag, opened.LogDomain <= backend.SmallLogDomain, roundToPages(opened.WitnessBytes())
			k.witnessBytes = k.bufferBytes + int64(max(0, opened.HeapBytes))
		}
	})
}

// open runs without the mutex.
func (e *Engine) open(ctx context.Context, j *job) (opened *frontend.Key, tag any, err error) {
	takesOnlyPlain := func(c *card) bool {
		_, derives := c.device.(backend.Deriver)
		_, failed := c.device.(*devices.Failed)
		return !derives && !failed
	}
	options := frontend.OpenOptions{Derived: !e.cfg.PlainKeys && !slices.ContainsFunc(e.cards, takesOnlyPlain)}
	err = snark.Persist(ctx, func() error {
		opened, err = j.front.Open(ctx, options)
		return err
	})
	switch {
	case err != nil:
		return nil, nil, err
	case opened == nil:
		return nil, nil, errors.New("its Open returned no key")
	case j.Key.Describe != nil:
		tag = j.Key.Describe()
	}
	return opened, tag, backend.Check(ctx, &opened.KeySpec)
}

// failKey ends every job of a key that is bad, or that could not be opened or loaded for lack of host
// memory or descriptors, and forgets the key.
func (e *Engine) failKey(k *key, err error) {
	if hostmem.IsShortage(err) {
		err = hostmem.Shortage{Cause: err}
	} else {
		err = classify(ErrBadKey, err)
	}
	for _, j := range e.jobs {
		if j.key == k {
			e.finish(j, err)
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

// evict starts to free a copy, if it is ready. For one that is still loading, install decides when the
// load ends.
func (e *Engine) evict(kc *keyCopy, reason string) {
	if !kc.isReady() {
		return
	}
	kc.placement, kc.state = kc.loaded.Placement(), draining
	if !e.closed {
		e.counters.KeyEvictions++
		e.keyLog().Info("evicting a key", "key", kc.key.name, "device", kc.card.info.Ordinal, "reason", reason)
	}
}

// closeKeys closes the copies that have drained, and forgets the keys that
// nothing refers to.
func (e *Engine) closeKeys() {
	for _, kc := range e.copies {
		if kc.state == draining && kc.attempts == 0 {
			e.startClosing(kc)
		}
	}
	for _, k := range e.keys {
		if k.jobs == 0 && k.opened != nil && k.isGone() {
			e.forget(k)
		}
	}
}

func (e *Engine) startClosing(kc *keyCopy) {
	kc.state = closing
	e.spawnOn(kc.card, func() { kc.stuck = true }, func() commit {
		event := kc.event(KeyEvicted)
		event.Err = kc.loaded.Close()
		e.emit(event)
		return func() {
			e.removeCopy(kc)
			if event.Err != nil && kc.card.fault == nil {
				e.cfg.Logger.Warn("cannot free a key", "key", kc.key.name, "device", kc.card.info.Ordinal, "error", event.Err)
				e.recordFailure(kc.card, event.Err)
			}
		}
	})
}

func (e *Engine) removeCopy(kc *keyCopy) {
	kc.state = gone
	kc.key.copies[kc.card.index] = nil
	e.copies = remove(e.copies, kc)
}
