package gpu

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// A Host is the pinned memory through which cards read their keys. Each buffer holds one piece of a file,
// which is the unit of reading. A few buffers are reused for every transfer, and are called the ring. Up
// to a limit, further ones keep their pieces as a cache. The cards of an engine share one. It is safe for
// concurrent use, and holds no memory while no file is open.
//
// Memory that one card pins is pinned for all. Each caller pins and unpins through its own card, so that
// none depends on another that has failed.
type Host struct {
	// auto is nil if the limit is fixed.
	auto *automatic
	// pageCacheRoom is memlimit.PageCache, except in tests.
	pageCacheRoom func() int64
	// pinError is the first refusal to pin a buffer.
	pinError atomic.Pointer[error]
	// While there are urgent loads, all other reads of files are throttled. While there are urgent runs,
	// loads that are not urgent are.
	urgentLoads, urgentRuns atomic.Int32

	// mu is never held across a call to a card, which might hang.
	mu       sync.Mutex
	unpinned bool
	all      map[*buffer]bool
	idle     []*buffer
	files    map[string]*cachedFile // by identity
	// cached exceeds limit only while an automatic cache shrinks.
	cached, limit int64
	// clock counts the requests for pieces.
	clock uint64
}

// NewHost returns a Host whose cache takes at most cacheBytes.
func NewHost(cacheBytes int64) *Host {
	return &Host{limit: cacheBytes, pageCacheRoom: memlimit.PageCache, all: map[*buffer]bool{}, files: map[string]*cachedFile{}}
}

type buffer struct {
	bytes  []byte
	pinned bool
	users  int
	cached bool
	usedAt uint64 // by Host.clock, while it is cached
}

// take returns a buffer of the ring, which grows to what the transfers under way hold.
func (h *Host) take(d *cudaDevice, bytes int) (*buffer, error) {
	h.mu.Lock()
	if i := slices.IndexFunc(h.idle, func(b *buffer) bool { return len(b.bytes) == bytes }); i >= 0 {
		defer h.mu.Unlock()
		b := h.idle[i]
		h.idle, b.users = slices.Delete(h.idle, i, i+1), 1
		return b, nil
	}
	pin := !h.unpinned
	h.mu.Unlock()

	memory, err := hostmem.Alloc(bytes)
	if err != nil {
		return nil, err
	}
	hostmem.Touch(memory)
	b := &buffer{bytes: memory, users: 1}
	if err := b.setPinned(d, pin); errors.Is(err, device.ErrFault) {
		hostmem.Free(memory) // The other cards must not be left with a buffer that they could have pinned.
		return nil, err
	} else if err != nil && h.yieldBuffer(d, bytes) {
		hostmem.Free(memory)
		return h.take(d, bytes)
	} else if err != nil {
		h.pinError.CompareAndSwap(nil, &err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.all[b] = true
	return b, nil
}

// put gives back a buffer from take or find, unless it is nil.
func (h *Host) put(d *cudaDevice, b *buffer) {
	if b == nil {
		return
	}
	h.mu.Lock()
	if b.users--; b.users == 0 && !b.cached {
		h.idle = append(h.idle, b)
	}
	h.unlockAndTrim(d, len(h.idle))
}

// unlockAndTrim frees all but `keep` idle buffers, or all if no file is open. It reports whether
// the card could unpin them.
func (h *Host) unlockAndTrim(d *cudaDevice, keep int) (freed bool) {
	if len(h.files) == 0 {
		keep = 0
	}
	surplus := slices.Clone(h.idle[keep:])
	h.idle = h.idle[:keep]
	for _, b := range surplus {
		delete(h.all, b)
	}
	h.mu.Unlock()
	freed = true
	for _, b := range surplus {
		if b.setPinned(d, false) == nil {
			hostmem.Free(b.bytes)
			continue
		}
		h.mu.Lock() // Keep it until a working card can unpin it.
		h.all[b], h.idle = true, append(h.idle, b)
		h.mu.Unlock()
		freed = false
	}
	return freed
}

// trim frees the buffers if no file is open.
func (h *Host) trim(d *cudaDevice) {
	h.mu.Lock()
	h.unlockAndTrim(d, len(h.idle))
}

// setPinned applies to the existing buffers, which must be idle, and to later ones.
func (h *Host) setPinned(d *cudaDevice, pinned bool) (err error) {
	if h.auto != nil {
		h.auto.shrinking.Lock()
		defer h.auto.shrinking.Unlock()
	}
	h.mu.Lock()
	h.unpinned = !pinned
	all := slices.Collect(maps.Keys(h.all))
	h.mu.Unlock()
	for _, b := range all {
		err = cmp.Or(err, b.setPinned(d, pinned))
	}
	return err
}

func (b *buffer) setPinned(d *cudaDevice, pinned bool) (err error) {
	switch {
	case pinned == b.pinned:
	case pinned:
		err = d.Pin(b.bytes)
	default:
		err = d.Unpin(b.bytes)
	}
	if err == nil {
		b.pinned = pinned
	}
	return err
}
