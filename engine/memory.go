package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kilnzk/kiln/engine/internal/budget"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// hugeBufferIdleTime is how long the pool keeps a buffer above backend.HugeWitness.
const hugeBufferIdleTime = 30 * time.Second

// memory is the host memory budget and the pool of witness buffers within it.
type memory struct {
	budget    *budget.Budget
	buffers   []*buffer // the most recently used last
	expiry    *time.Timer
	pinWarned bool
}

// A buffer holds one witness at a time. It lies outside the Go heap, and is pinned once, before its first upload.
type buffer struct {
	size   int64 // taken from the budget: length, and the Go heap that filling it needs
	length int64
	bytes  []byte // nil until its first synthesis

	refs      int // the partition, and each attempt that may read it
	hungRefs  int // the refs that hung calls hold
	idleSince time.Time
	freeing   bool

	// Memory that one card pins is pinned for all. pinnedBy is the card that did so, pinning the one that
	// is doing so now, and refusedOn the one whose last try the system refused.
	pinnedBy, pinning, refusedOn *card
}

func roundToPages(bytes int) int64 {
	page := os.Getpagesize()
	return int64((bytes + page - 1) / page * page)
}

func (b *buffer) isIdle() bool { return b.refs == 0 && !b.freeing }

func (b *buffer) suits(k *key) bool { return b.size == k.witnessBytes && b.length == k.bufferBytes }

func (b *buffer) allocate() (err error) {
	if b.bytes == nil {
		b.bytes, err = hostmem.Alloc(int(b.length))
	}
	return err
}

// stuck returns the bytes of the buffers that hung calls hold.
func (m *memory) stuck() (bytes int64) {
	for _, b := range m.buffers {
		if b.hungRefs > 0 {
			bytes += b.size
		}
	}
	return bytes
}

// takeBuffer returns a buffer for a witness of k, or nil if the caller must wait for one.
func (e *Engine) takeBuffer(k *key, critical bool) (*buffer, error) {
	m, size := &e.memory, k.witnessBytes
	for _, b := range slices.Backward(m.buffers) {
		if b.isIdle() && b.suits(k) {
			b.refs++
			return b, nil
		}
	}
	lack := m.budget.TakeBuffer(size, critical)
	if lack == 0 {
		b := &buffer{size: size, length: k.bufferBytes, refs: 1}
		m.buffers = append(m.buffers, b)
		e.counters.BuffersAllocated++
		return b, nil
	}
	if m.budget.Check(0, size, m.stuck()) != nil {
		return nil, fmt.Errorf("%w: a card that hangs holds the memory that this job's witness needs; restart the process", ErrOutOfMemory)
	}
	e.freeIdleBuffers(lack)
	return nil, nil
}

func (e *Engine) releaseBuffer(b *buffer) {
	m := &e.memory
	if b.refs--; b.refs > 0 {
		return
	}
	b.idleSince = time.Now()
	m.buffers = append(remove(m.buffers, b), b)
	if b.size > backend.HugeWitness {
		m.stopExpiry()
		m.expiry = time.AfterFunc(hugeBufferIdleTime, func() { e.update(func() {}) })
	}
}

func (m *memory) stopExpiry() {
	if m.expiry != nil {
		m.expiry.Stop()
	}
}

// trimPool frees the idle buffers that no loaded key can use, or whose memory a loading key needs.
func (e *Engine) trimPool() {
	m := &e.memory
	for _, b := range m.buffers {
		if !b.isIdle() {
			continue
		}
		expired := b.size > backend.HugeWitness && time.Since(b.idleSince) >= hugeBufferIdleTime
		wanted := slices.ContainsFunc(e.copies, func(kc *keyCopy) bool { return kc.isReady() && b.suits(kc.key) })
		// A buffer that a failed card pinned is freed too: other cards must not rely on a lost context's
		// registration.
		if expired || !wanted || b.pinnedBy != nil && b.pinnedBy.fault != nil {
			e.freeBuffer(b)
		}
	}
	e.freeIdleBuffers(m.budget.Shortfall())
	if e.closed {
		m.stopExpiry()
	}
}

// freeIdleBuffers starts to free idle buffers until at least the given bytes are being freed, or none is left.
func (e *Engine) freeIdleBuffers(bytes int64) {
	for _, b := range e.memory.buffers {
		if b.freeing && b.hungRefs == 0 {
			bytes -= b.size
		}
	}
	for _, b := range e.memory.buffers {
		if bytes > 0 && b.isIdle() {
			e.freeBuffer(b)
			bytes -= b.size
		}
	}
}

// freeBuffer starts to free an idle buffer, which counts against the budget until that is done. It
// is unpinned through the card that pinned it or, if that fails, through the others in turn.
func (e *Engine) freeBuffer(b *buffer, tried ...*card) {
	b.freeing = true
	free := func() commit {
		hostmem.Free(b.bytes)
		return func() {
			e.memory.buffers = remove(e.memory.buffers, b)
			e.memory.budget.FreeBuffer(b.size)
		}
	}
	c := e.unpinner(b, tried)
	if c == nil {
		e.spawn(free)
		return
	}
	e.spawnOn(c, func() { b.hungRefs++ }, func() commit {
		if c.device.Unpin(b.bytes) != nil {
			return func() {
				b.hungRefs = 0
				e.freeBuffer(b, append(tried, c)...)
			}
		}
		return free()
	})
}

// unpinner returns the next card through which to unpin a buffer, or nil. One that is slow to answer
// or out of service is the last resort, as it might hang.
func (e *Engine) unpinner(b *buffer, tried []*card) *card {
	if b.pinnedBy == nil {
		return nil
	}
	for _, c := range append([]*card{b.pinnedBy}, e.cards...) {
		if c.fault == nil && !c.closed && c.device.Stalled() < e.cfg.Watchdog/16 && !slices.Contains(tried, c) {
			return c
		}
	}
	if slices.Contains(tried, b.pinnedBy) {
		return nil
	}
	return b.pinnedBy
}

// claimPinning reports whether the caller is to pin a buffer before its upload to c. A refused try is
// slow, so c tries again only with force. That is set for a failed partition, since a witness that the
// card must read from host memory fails unless it is pinned.
func (b *buffer) claimPinning(c *card, force bool) bool {
	if b.pinnedBy != nil || b.pinning != nil && b.pinning.fault == nil || b.refusedOn == c && !force {
		return false
	}
	b.pinning = c
	return true
}

// pin registers a buffer for asynchronous upload. If that is refused, the buffer is used unpinned. A
// card's failure is ignored here, since the upload reports it. It takes the mutex.
func (e *Engine) pin(b *buffer, c *card) {
	err := c.device.Pin(b.bytes)
	e.locked(func() {
		if b.pinning == c {
			b.pinning = nil
		}
		switch {
		case err == nil:
			b.pinnedBy = c
		case errors.Is(err, ErrDeviceFault) || c.fault != nil:
		default:
			if b.refusedOn = c; !e.memory.pinWarned {
				e.memory.pinWarned = true
				e.cfg.Logger.Warn("cannot pin witness buffers, so uploads will be slower; check the host's free memory and the driver's messages in dmesg", "error", err)
			}
		}
	})
}

// checkBudget says why k cannot have the given additional bytes of host memory, even when every buffer
// has been freed.
func (e *Engine) checkBudget(k *key, bytes int64) error {
	m := &e.memory
	witness := k.witnessBytes
	for _, kc := range e.copies {
		if kc.state != planning && !kc.stuck {
			witness = max(witness, kc.key.witnessBytes)
		}
	}
	return m.budget.Check(bytes, witness, m.stuck())
}

// reserveForKey takes bytes from the budget for a key's points. It waits for enough buffers to be freed,
// and meanwhile only critical jobs get new ones. It takes the mutex, as does release.
func (e *Engine) reserveForKey(ctx context.Context, k *key, bytes int64) (release func(), err error) {
	m := &e.memory
	e.update(func() {
		if err = e.checkBudget(k, bytes); err == nil {
			m.budget.Request(bytes)
		}
	})
	if err != nil {
		return nil, err
	}
	waitErr := e.await(ctx, func() bool {
		// The check fails now only if a card has hung with a buffer.
		if err = e.checkBudget(k, 0); err != nil {
			m.budget.Cancel(bytes)
			return true
		}
		settled := m.budget.Grant(bytes)
		if settled {
			k.hostBytes, k.usedHostMemory = k.hostBytes+bytes, true
		}
		return settled
	})
	if waitErr != nil {
		e.update(func() { m.budget.Cancel(bytes) })
		return nil, waitErr
	}
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		e.update(func() {
			m.budget.FreeKey(bytes)
			k.hostBytes -= bytes
		})
	}), nil
}

// remove deletes an element from a slice, in place.
func remove[T comparable](s []T, element T) []T {
	return slices.DeleteFunc(s, func(other T) bool { return other == element })
}
