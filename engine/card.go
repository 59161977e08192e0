package engine

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/device"
)

// failuresToRetire is how many of a card's last eight outcomes must be failures
// for it to be taken out of service.
const failuresToRetire = 3

// A card is a device as the engine sees it. The CPU backend is one too.
type card struct {
	index     int // in Engine.cards
	device    backend.Device
	info      device.Info
	semaphore *computeSemaphore
	workers   [classCount][]*worker
	ctx       context.Context // ends when the card leaves service
	cancel    context.CancelFunc

	attempts             []*attempt      // those whose outcome still counts
	bound                [classCount]int // the number of partitions bound to it; see group.go
	passes               passRecord
	computing            *job  // the semaphore's holder
	history              uint8 // a bit for each recent outcome, set for a failure
	partitions, failures int64
	fault                error // why it is out of service
	setAside             bool  // it is one of Config.UrgentDevices, and takes only urgent jobs
	ungrouped            bool  // its runs share no pass
	hungCalls            int
	closed               bool
}

func newCard(ctx context.Context, index int, dev backend.Device, workers int) *card {
	c := &card{index: index, device: dev, info: dev.Info(), semaphore: newComputeSemaphore()}
	c.ctx, c.cancel = context.WithCancel(ctx)
	if failed, ok := dev.(*devices.Failed); ok {
		c.fault, c.closed = fmt.Errorf("%v is out of service: %w", c, failed.Err), true
	}
	for class := range c.workers {
		for i := range workers {
			// The ordinary class's workers have the lowest numbers.
			id := (index*classCount+ordinaryClass-class)*workers + i
			c.workers[class] = append(c.workers[class], &worker{id: id, card: c})
		}
	}
	return c
}

func (c *card) String() string {
	if !c.info.GPU {
		return "the CPU"
	} else if c.info.Name == "" {
		return fmt.Sprintf("card %d", c.info.Ordinal)
	}
	return fmt.Sprintf("card %d (%s)", c.info.Ordinal, c.info.Name)
}

func (c *card) idleWorker(class int, firstOnly bool) *worker {
	for i, w := range c.workers[class] {
		if w.partition == nil && (i == 0 || !firstOnly) {
			return w
		}
	}
	return nil
}

func (c *card) busyWorkers() int {
	busy := 0
	for _, class := range c.workers {
		for _, w := range class {
			if w.partition != nil {
				busy++
			}
		}
	}
	return busy
}

// setAside keeps the cards with the given ordinals for urgent jobs. If they are the only ones in service
// they take every job, since a dead card must not keep the engine from starting.
func (e *Engine) setAside(ordinals []int) error {
	for _, ordinal := range ordinals {
		c := e.cardAt(ordinal)
		if c == nil || !c.info.GPU {
			return fmt.Errorf("card %d is set aside for urgent jobs, but is not among those in use", ordinal)
		}
		c.setAside = true
	}
	if len(e.cfg.Devices) > 0 && !slices.ContainsFunc(e.cards, func(c *card) bool { return !c.setAside }) {
		return errors.New("no card is left beside those set aside for urgent jobs")
	}
	e.openUrgentCardsIfLast()
	return nil
}

// openUrgentCardsIfLast opens the cards that are set aside to all jobs, if no other is in service. Urgent jobs
// still preempt the others, so this costs less than failing those others.
func (e *Engine) openUrgentCardsIfLast() {
	if slices.ContainsFunc(e.cards, func(c *card) bool { return c.fault == nil && !c.setAside }) {
		return
	}
	for _, c := range e.cards {
		if c.setAside && c.fault == nil {
			e.cfg.Logger.Warn("no card is in service beside those set aside for urgent jobs, so this one takes every job", "device", c.info.Ordinal)
		}
		c.setAside = false
	}
}

// cardAt returns the card with an ordinal, or nil.
func (e *Engine) cardAt(ordinal int) *card {
	for _, c := range e.cards {
		if c.info.Ordinal == ordinal {
			return c
		}
	}
	return nil
}

func (c *card) recordSuccess() {
	c.partitions++
	c.history <<= 1
}

// recordFailure counts a failure against a card, and retires one that keeps failing.
func (e *Engine) recordFailure(c *card, cause error) {
	c.failures++
	c.history = c.history<<1 | 1
	if errors.Is(cause, device.ErrLost) {
		e.handleLostContext(c, cause)
	} else if bits.OnesCount8(c.history) >= failuresToRetire {
		e.retire(c, fmt.Errorf("it keeps failing: %w", cause))
	}
}

// handleLostContext retires a card after a sticky CUDA error, which by CUDA's manual makes CUDA unusable
// for the process. Whether the other cards are affected depends on the driver, so each is probed at once,
// busy or not.
func (e *Engine) handleLostContext(c *card, cause error) {
	if e.cudaEnded == nil {
		e.cudaEnded = &CUDAEndedError{Device: c.info.Ordinal, PCIBusID: c.info.PCIBusID, Err: errors.New(cause.Error())}
	}
	if c.fault != nil {
		return
	}
	e.retire(c, e.cudaEnded)
	for _, other := range e.cards {
		if other.fault == nil && !other.closed {
			e.spawnOn(other, func() {}, func() commit {
				err := other.device.Probe()
				return func() {
					if err != nil {
						e.retire(other, e.cudaEnded)
					}
				}
			})
		}
	}
}

// recordRunFailure is recordFailure for a run's failure. One fault fails all the runs of a pass, so they
// count as one. A card whose passes keep failing stops forming groups, and starts with a clean history:
// it may still prove single partitions correctly, and it may be the only card.
func (e *Engine) recordRunFailure(c *card, pass uint64, cause error) {
	switch {
	case pass == 0:
		e.recordFailure(c, cause)
	case !c.passes.markFailed(pass):
	case c.ungrouped:
		c.failures++
	case c.passes.keepFailing():
		c.failures++
		c.ungrouped, c.history = true, 0
		e.cfg.Logger.Error("a device keeps giving wrong results in the passes that partitions share; until a restart it proves each alone, which is slower",
			"device", c.info.Ordinal, "error", cause)
	default:
		e.recordFailure(c, cause)
	}
}

// retire takes a card out of service for good, and moves its work without
// waiting for the card to give it up.
func (e *Engine) retire(c *card, cause error) {
	if c.fault != nil {
		return
	}
	c.fault = fmt.Errorf("%v is out of service: %w", c, cause)
	c.cancel()
	e.cfg.Logger.Error("taking a device out of service", "device", c.info.Ordinal, "error", cause)
	e.openUrgentCardsIfLast()
	for _, kc := range e.copies {
		if kc.card == c {
			e.evict(kc, "its device is out of service")
		}
	}
	e.requeue(c.attempts, func(*attempt) bool { return true })
	for _, j := range e.jobs {
		if err := e.checkService(j); err != nil {
			e.finish(j, err)
		}
	}
	if e.checkService(&job{}) != nil {
		close(e.outOfService)
	}
	e.emit(Event{Kind: DeviceRetired, Partition: -1, Device: c.info.Ordinal, Worker: -1, Err: cause})
}

// checkService says why no card that the job may use is in service, if none is.
func (e *Engine) checkService(j *job) error {
	if slices.ContainsFunc(e.cards, j.mayUse) {
		return nil
	}
	var faults error
	for _, c := range e.cards {
		if c.fault == nil {
			return classify(ErrDeviceFault, j.only.fault)
		}
		faults = errors.Join(faults, c.fault)
	}
	return classify(ErrNoDevice, faults)
}

// closeDevices is the last step of Close. A device stays open while a hung call
// needs it, and is closed if that call ever returns.
func (e *Engine) closeDevices() {
	for _, c := range e.cards {
		pinned := slices.ContainsFunc(e.memory.buffers, func(b *buffer) bool { return b.pinnedBy == c })
		if c.closed || c.hungCalls > 0 || pinned {
			continue
		}
		c.closed = true
		e.spawnOn(c, func() {}, func() commit {
			err := c.device.Close()
			return func() {
				if err != nil {
					e.closeErr = errors.Join(e.closeErr, fmt.Errorf("closing %v: %w", c, err))
				}
			}
		})
	}
}
