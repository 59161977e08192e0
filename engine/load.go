package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine/internal/budget"
	"github.com/kilnzk/kiln/engine/internal/residency"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A load puts a key on a card for a job, in two tasks: the card plans where the
// key would go, and if the engine agrees, it reads the key.
type load struct {
	job    *job
	copy   *keyCopy
	layout layout // when it began
	// ctx ends when the key is forgotten, the card leaves service, or preemptLoad stops it.
	ctx    context.Context
	cancel context.CancelFunc
}

// preemptLoad cancels the load under way if it is for a less urgent class than j's, and no job of j's
// class or above needs its key. From a slow disk it might outlast j's deadline, and it holds the card's
// free memory until it ends.
func (e *Engine) preemptLoad(j *job) {
	l := e.loading[j.key.small]
	if l == nil {
		return
	}
	needs := func(other *job) bool { return other.key == l.copy.key && other.Priority.class() <= j.Priority.class() }
	if j.Priority.class() < l.job.Priority.class() && !slices.ContainsFunc(e.jobs, needs) {
		l.cancel()
	}
}

func (e *Engine) startPlan(j *job, c *card) {
	k := j.key
	kc := &keyCopy{key: k, card: c, freeSlots: e.cfg.WorkersPerDevice}
	if k.small {
		kc.freeSlots += classCount - 1 // cheap, and lets the key's urgent jobs preempt its others
	}
	k.copies[c.index] = kc
	e.copies = append(e.copies, kc)
	l := &load{job: j, copy: kc, layout: e.layout()}
	l.ctx, l.cancel = context.WithCancel(k.ctx)
	e.loading[k.small] = l

	request := backend.KeyRequest{Key: &k.opened.KeySpec, Slots: kc.freeSlots, Urgent: j.Priority >= PriorityHigh || j.urgentPreload}
	e.spawnLoadTask(l, func() commit {
		placement, err := c.device.PlanKey(request)
		return func() {
			kc.placement = placement
			e.handlePlan(l, request, err)
		}
	})
}

func (e *Engine) spawnLoadTask(l *load, work func() commit) {
	onHang := func() {
		l.copy.stuck = true
		e.endLoad(l)
	}
	e.spawnOn(l.copy.card, onHang, work)
}

// endLoad lets the next load begin. It may be called again.
func (e *Engine) endLoad(l *load) {
	l.cancel()
	if small := l.copy.key.small; e.loading[small] == l {
		delete(e.loading, small)
	}
}

// handlePlan starts to read the key if the plan fits, and otherwise ends the load. If other keys have
// come or gone since the plan was made, the card is simply asked again.
func (e *Engine) handlePlan(l *load, request backend.KeyRequest, err error) {
	j, kc := l.job, l.copy
	if !j.ended && l.ctx.Err() == nil && kc.card.fault == nil && slices.Equal(l.layout, e.layout()) {
		if err == nil {
			err = e.checkBudget(kc.key, kc.placement.HostBytes)
		}
		if err == nil {
			e.startReading(l, request)
			return
		}
		e.loadFailed(l, err)
	}
	e.endLoad(l)
	e.removeCopy(kc)
}

func (e *Engine) startReading(l *load, request backend.KeyRequest) {
	kc, unpinned := l.copy, e.switches.NoPinning
	kc.state = loading
	r := &l.job.refusals[kc.card.index]
	*r = refusal{faults: r.faults}
	e.spawnLoadTask(l, func() commit {
		loaded, err := e.readKey(l, request)
		var placement backend.Placement
		if err == nil {
			if unpinned {
				_ = loaded.SetPinned(false) // a failure leaves the key as usable as before
			}
			placement = loaded.Placement()
		}
		return func() {
			stopped := l.ctx.Err() != nil
			if e.endLoad(l); err == nil {
				e.install(l, loaded, placement)
				return
			}
			e.removeCopy(kc)
			if !stopped && kc.card.fault == nil && (!isShortage(err) || slices.Equal(l.layout, e.layout())) {
				e.loadFailed(l, err)
			}
		}
	})
}

// readKey runs without the mutex. It goes on if the job is cancelled, or else a
// caller with a short timeout could never get its key loaded.
func (e *Engine) readKey(l *load, request backend.KeyRequest) (backend.Key, error) {
	ctx, kc, k, c := l.ctx, l.copy, l.copy.key, l.copy.card
	defer context.AfterFunc(c.ctx, l.cancel)()

	request.ReserveHost = func(bytes int64) (func(), error) {
		return e.reserveForKey(ctx, k, bytes)
	}
	request.Progress = func(done, total int64) {
		event := kc.event(KeyProgress)
		event.Done, event.Total = done, total
		e.emit(event)
	}
	log := e.keyLog().With("key", k.name, "device", c.info.Ordinal)
	log.Info("loading a key")
	start := kc.event(KeyLoadStart)
	start.Total = backend.TotalBytes(request.Key)
	end := e.begin(start, KeyLoadEnd)
	loaded, err := c.device.LoadKey(ctx, request)
	elapsed := end(err)
	if err != nil {
		return nil, err
	}
	placement := loaded.Placement()
	log.Info("key loaded", "time", elapsed.Round(time.Millisecond), "on_device", bytesize.Format(placement.DeviceBytes),
		"streamed", bytesize.Format(placement.StreamedBytes))
	if placement.PinError != nil {
		log.Warn("cannot pin the key's streamed points, so proofs will be slower; check the host's free memory and the driver's messages in dmesg", "error", placement.PinError)
	}
	return loaded, nil
}

func (e *Engine) install(l *load, loaded backend.Key, placement backend.Placement) {
	kc := l.copy
	kc.loaded, kc.placement, kc.state = loaded, placement, ready
	kc.key.lastUsed = time.Now()
	l.job.refusals[kc.card.index] = refusal{}
	e.counters.KeyLoads++
	if kc.card.fault != nil || kc.key.ctx.Err() != nil {
		kc.state = draining
	}
}

func isShortage(err error) bool {
	return errors.Is(err, device.ErrNoRoom) || errors.Is(err, budget.ErrExceeded)
}

// loadFailed attributes a failed plan or load to a lack of memory, the host, the card or the key.
func (e *Engine) loadFailed(l *load, err error) {
	j, c := l.job, l.copy.card
	r := &j.refusals[c.index]
	switch {
	case isShortage(err):
		l.refuse(e.shortageOf(l.copy, err), err, e.layout())
	case hostmem.IsShortage(err):
		r.answer, r.err = residency.Never, hostmem.Shortage{Cause: fmt.Errorf("loading key %s: %w", j.key.name, err)}
	case errors.Is(err, device.ErrFault):
		e.cfg.Logger.Warn("cannot load a key", "key", j.key.name, "device", c.info.Ordinal, "error", err)
		if r.faults++; r.faults >= failuresToRetire {
			r.answer, r.err = residency.Never, fmt.Errorf("loading key %s on %v: %w", j.key.name, c, err)
		}
		e.recordFailure(c, err)
	default:
		e.failKey(j.key, err)
	}
}

func (e *Engine) shortageOf(kc *keyCopy, err error) residency.Answer {
	switch {
	case errors.Is(err, device.ErrNoRoom):
		return residency.NoVRAM
	case !e.memory.budget.CanEverHold(kc.key.witnessBytes):
		return residency.Never
	}
	return residency.NoHostMemory
}

func (l *load) refuse(answer residency.Answer, shortage error, now layout) {
	r := &l.job.refusals[l.copy.card.index]
	r.answer, r.layout = answer, now
	remedy := "raise the memory budget, or use a host with more RAM"
	if answer == residency.NoVRAM {
		remedy = "free the card's memory, or raise the VRAM limit"
	}
	r.err = fmt.Errorf("%w: key %s does not fit %v: %w; %s", ErrOutOfMemory, l.copy.key.name, l.copy.card, shortage, remedy)
}
