package gpu

import (
	"math"
	"sync"
	"time"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// An automatic cache takes only memory that nothing else wants, and gives it back when that changes.

// cacheMargin is what it leaves of the budget, and of the host. That is for the page cache, and for
// what is allocated before the cache has shrunk: a WindowPoSt's witness has 4 GiB.
const cacheMargin = 16 * bytesize.GiB

// AutomaticCacheLimit returns the most that an automatic cache pins on a host with `ram` bytes. budgetLeft is
// the unused part of the engine's budget, and available is what the system could give if the cache were empty.
func AutomaticCacheLimit(ram, budgetLeft, available int64) int64 {
	return max(0, min(ram/8, budgetLeft-cacheMargin, available-cacheMargin))
}

// automatic is the state of a cache whose limit follows the host's memory.
type automatic struct {
	ram        int64
	budgetLeft func() int64
	interval   time.Duration // between renewals of the limit
	// ceiling is lowered for good when the system refuses to pin. Host.mu guards it.
	ceiling int64
	// beforeUrgent is what the cache held when the urgent runs under way began. Host.mu guards it.
	beforeUrgent int64
	// shrinking is read-locked by each card that frees pieces. It keeps Host.setPinned from their buffers.
	shrinking sync.RWMutex
}

// NewAutomaticHost returns a Host whose cache stays within AutomaticCacheLimit. budgetLeft is called
// from any goroutine, and must not block.
func NewAutomaticHost(budgetLeft func() int64) *Host {
	ram, _ := memlimit.Host() // If it is unknown, nothing is cached.
	h := NewHost(0)
	h.auto = &automatic{ram: ram.Bytes, budgetLeft: budgetLeft, interval: time.Second, ceiling: math.MaxInt64}
	h.renewLimit()
	return h
}

// urgentGrowthShare bounds an automatic cache's growth during urgent runs, to 1/urgentGrowthShare of its
// limit. Pinning holds up their uploads, and the gain is a later proof's.
const urgentGrowthShare = 8

// beginUrgentRun counts a run in urgentRuns until end is called.
func (h *Host) beginUrgentRun() (end func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.urgentRuns.Add(1) == 1 && h.auto != nil {
		h.auto.beforeUrgent = h.cached
	}
	return func() { h.urgentRuns.Add(-1) }
}

// urgentLimit returns the size to which urgent runs let the cache grow. It needs the mutex.
func (h *Host) urgentLimit() int64 {
	if h.auto == nil || h.urgentRuns.Load() == 0 {
		return math.MaxInt64
	}
	return h.auto.beforeUrgent + h.limit/urgentGrowthShare
}

// watch keeps an automatic cache within its limit, through one card, until stop is called. It has its own
// goroutine, so that no run waits for /proc or for unpinning, and an idle engine gives memory back too.
// Every card has one, so one that fails or hangs leaves the work to the others.
func (h *Host) watch(d *cudaDevice) (stop func()) {
	if h.auto == nil {
		return func() {}
	}
	var watcher sync.WaitGroup
	stopped := make(chan struct{})
	watcher.Go(func() {
		for works := true; works; {
			select {
			case <-stopped:
				return
			case <-time.After(h.auto.interval):
				h.renewLimit()
				works = h.shrink(d)
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		watcher.Wait()
	})
}

func (h *Host) renewLimit() {
	available, budgetLeft := h.pageCacheRoom(), h.auto.budgetLeft()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limit = min(h.auto.ceiling, AutomaticCacheLimit(h.auto.ram, budgetLeft, available+h.cached))
}

// shrink frees pieces until the cache is within its limit, and reports whether the card could unpin them.
// It frees each before it evicts the next, or a renewal would count the memory as neither cached nor
// available. A piece that is being uploaded joins the ring instead.
func (h *Host) shrink(d *cudaDevice) bool {
	h.auto.shrinking.RLock()
	defer h.auto.shrinking.RUnlock()
	for {
		h.mu.Lock()
		ring := len(h.idle)
		if h.cached <= h.limit || !h.evictLeastRead() {
			h.mu.Unlock()
			return true
		}
		if !h.unlockAndTrim(d, ring) {
			return false
		}
	}
}

// evictLeastRead evicts a piece that only passes read, or else any, and reports whether there was one.
// It needs the mutex.
func (h *Host) evictLeastRead() bool {
	for w := readByEachPass; w <= readByEachRun; w++ {
		for _, file := range h.files {
			if len(file.byReuse[w]) > 0 {
				h.evict(file, w)
				return true
			}
		}
	}
	return false
}

// pinRefused halves an automatic cache for good. The ring and the witnesses need pinned memory more.
func (h *Host) pinRefused() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.auto != nil && h.cached <= h.auto.ceiling { // Otherwise it has yet to shrink from the last refusal.
		h.auto.ceiling = h.cached / 2
		h.limit = min(h.limit, h.auto.ceiling)
	}
}

// yieldBuffer takes a buffer from an automatic cache, and reports whether there was one. It moves to the
// ring if it has the wanted size. Otherwise it is freed, as it would stay pinned there and serve nothing.
func (h *Host) yieldBuffer(d *cudaDevice, bytes int) bool {
	h.mu.Lock()
	ring := len(h.idle)
	yielded := h.auto != nil && h.evictLeastRead()
	if len(h.idle) > ring && len(h.idle[ring].bytes) == bytes {
		ring++
	}
	h.unlockAndTrim(d, ring)
	return yielded
}
