package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// loadPatience multiplies the watchdog's time for work on a key, which may wait
// for a disk.
const loadPatience = 5

// A load puts a key on a card for a job, in two tasks: the card plans where the
// key would go, and if the engine agrees, it reads the key.
type load struct {
	job    *job
	copy   *keyCopy
	peers  []*keyCopy
	layout uint64 // Engine.layout when it began
}

func (e *Engine) startPlan(j *job, c *card) {
	k := j.key
	kc := &keyCopy{key: k, card: c, freeSlots: e.cfg.WorkersPerDevice}
	if k.Small {
		kc.freeSlots += classCount - 1 // cheap, and lets the key's urgent jobs preempt its others
	}
	k.copies[c.index] = kc
	e.copies = append(e.copies, kc)
	l := &load{job: j, copy: kc, peers: k.readyCopies(), layout: e.layout}
	e.loading[k.Small] = l

	request := backend.KeyRequest{Slots: kc.freeSlots}
	for _, peer := range l.peers {
		peer.lentTo++
		request.Peers = append(request.Peers, peer.loaded)
	}
	e.spawnLoadTask(l, func(*watchdog) commit {
		placement, err := k.opened.Plan(c.device, request)
		return func() {
			kc.placement = placement
			e.judgePlan(l, request, err)
		}
	})
}

func (e *Engine) spawnLoadTask(l *load, work func(*watchdog) commit) {
	onHang := func() {
		l.copy.stuck = true
		e.endLoad(l)
	}
	e.spawnOn(l.copy.card, loadPatience*e.cfg.Watchdog, onHang, work)
}

// endLoad lets the next load begin. It may be called again.
func (e *Engine) endLoad(l *load) {
	if small := l.copy.key.Small; e.loading[small] == l {
		delete(e.loading, small)
		for _, peer := range l.peers {
			peer.lentTo--
		}
	}
}

func (e *Engine) judgePlan(l *load, request backend.KeyRequest, err error) {
	j, kc := l.job, l.copy
	var stale *keyCopy
	if err == nil {
		err = e.checkBudget(kc.key, kc.placement.HostBytes)
		if kc.placement.StreamedBytes > 0 && !kc.key.Small {
			stale = e.staleCopy(kc.card)
		}
	}
	outdated := l.layout != e.layout
	if err == nil && stale == nil && !outdated && !j.over && kc.card.fault == nil {
		j.search.blocked = false
		e.startReading(l, request)
		return
	}
	e.endLoad(l)
	e.removeCopy(kc)
	switch {
	case outdated || j.over || kc.card.fault != nil:
	case stale != nil:
		e.evict(stale, "it is idle, and key "+kc.key.name+" can use its memory")
		e.awaitEviction(j, stale)
	default:
		e.loadFailed(l, err)
	}
}

func (e *Engine) startReading(l *load, request backend.KeyRequest) {
	kc, unpinned := l.copy, e.switches.NoPinning
	kc.state = loading
	e.spawnLoadTask(l, func(dog *watchdog) commit {
		loaded, err := e.readKey(kc, request, dog)
		var placement backend.Placement
		if err == nil {
			if unpinned {
				_ = loaded.SetPinned(false) // a failure leaves the key as usable as before
			}
			placement = loaded.Placement()
		}
		return func() {
			e.endLoad(l)
			outdated := l.layout != e.layout
			e.noteLayoutChange()
			e.rereadPlacements(kc.card)
			if err == nil {
				e.install(l, loaded, placement)
				return
			}
			e.removeCopy(kc)
			if kc.card.fault == nil && kc.key.ctx.Err() == nil && (!outdated || !isShortage(err)) {
				e.loadFailed(l, err)
			}
		}
	})
}

// readKey runs without the mutex. It goes on if the job is cancelled, or else a
// caller with a short timeout could never get its key loaded.
func (e *Engine) readKey(kc *keyCopy, request backend.KeyRequest, dog *watchdog) (backend.Key, error) {
	k, c := kc.key, kc.card
	ctx, cancel := context.WithCancel(k.ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()

	request.ReserveHost = func(bytes int64) (func(), error) {
		dog.pause()
		defer dog.feed()
		return e.reserveForKey(ctx, k, bytes)
	}
	request.Progress = func(done, total int64) {
		dog.feed()
		event := kc.event(KeyProgress)
		event.Done, event.Total = done, total
		e.emit(event)
	}
	log := e.keyLog().With("key", k.name, "device", c.info.Ordinal)
	log.Info("loading a key")
	end := e.begin(kc.event(KeyLoadStart), KeyLoadEnd)
	loaded, err := k.opened.Load(ctx, c.device, request)
	elapsed := end(err)
	if err != nil {
		return nil, err
	}
	placement := loaded.Placement()
	log.Info("key loaded", "time", elapsed.Round(time.Millisecond), "on_device", bytesize.Format(placement.DeviceBytes),
		"on_host", bytesize.Format(placement.HostBytes), "streamed", bytesize.Format(placement.StreamedBytes))
	if placement.PinError != nil {
		log.Warn("cannot pin the key's streamed points, so proofs will be slower; check the host's free memory and the driver's messages in dmesg", "error", placement.PinError)
	}
	return loaded, nil
}

func (e *Engine) install(l *load, loaded backend.Key, placement backend.Placement) {
	kc := l.copy
	kc.loaded, kc.placement, kc.state = loaded, placement, ready
	kc.key.lastUsed = time.Now()
	l.job.search.refusals[kc.card.index] = refusal{}
	e.counters.KeyLoads++
	if kc.card.fault != nil || kc.key.ctx.Err() != nil {
		kc.state = draining
	}
}

// loadFailed finds whose fault a failed plan or load was.
func (e *Engine) loadFailed(l *load, err error) {
	j, c := l.job, l.copy.card
	switch {
	case isShortage(err):
		if !j.over {
			e.makeRoom(l, err)
		}
	case hostmem.IsShortage(err):
		if !j.over && !j.isReady() {
			e.finish(j, hostShortage{fmt.Errorf("loading key %s: %w", j.key.name, err)})
		}
		r := &j.search.refusals[c.index]
		r.final, r.err = true, hostShortage{err}
	case errors.Is(err, device.ErrFault):
		e.cfg.Logger.Warn("cannot load a key", "key", j.key.name, "device", c.info.Ordinal, "error", err)
		r := &j.search.refusals[c.index]
		if r.faults++; r.faults >= strikesToRetire {
			r.final, r.err = true, fmt.Errorf("loading key %s on %v: %w", j.key.name, c, err)
		}
		e.strike(c, err)
	default:
		e.failKey(j.key, err)
	}
}
