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

// A reuse says how often a piece is read, and so what caching it saves.
type reuse int

const (
	readOnce reuse = iota
	readByEachPass
	readByEachRun
)

type pieceID struct {
	query, number int
}

// A cachedFile is a file's share of the cache. Sources in memory have the empty identity, and
// no share.
type cachedFile struct {
	identity string
	keys     int // that read it
	bytes    atomic.Int64
	pieces   map[pieceID]*buffer
	byReuse  [readByEachRun + 1][]pieceID
	// missedAt has, by Host.clock, the last read that began at each place and missed an automatic cache.
	missedAt map[readStart]uint64
	// crowded says that the page cache lacks room for a second copy of the cached pieces.
	crowded atomic.Bool
}

// A readStart is a point of a query. Two chunks that share a piece read it from different points, which is no reuse.
type readStart struct {
	query, point int
}

// newest returns the piece that evict would take, or nil.
func (f *cachedFile) newest(w reuse) *buffer {
	if ids := f.byReuse[w]; len(ids) > 0 {
		return f.pieces[ids[len(ids)-1]]
	}
	return nil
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

// find returns the buffer that has a piece, or nil.
func (h *Host) find(file *cachedFile, id pieceID) *buffer {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	b := file.pieces[id]
	if b != nil {
		b.users, b.usedAt = b.users+1, h.clock
	}
	return b
}

// holds reports whether a piece is cached.
func (h *Host) holds(file *cachedFile, id pieceID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return file.pieces[id] != nil
}

// mayKeep notes a read that has missed the cache, and reports whether it is worth reading the whole of
// the piece, to offer it. previous is the time of the same read before.
//
// An automatic cache takes a piece only when it is read again, so a single pass pins nothing.
func (h *Host) mayKeep(file *cachedFile, start readStart, w reuse) (previous uint64, keeps bool) {
	if file.identity == "" || w == readOnce {
		return 0, false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.auto != nil {
		previous, file.missedAt[start] = file.missedAt[start], h.clock
	}
	return previous, h.limit > 0 && (h.auto == nil || previous > 0)
}

// offer caches a piece if it fits, in place of one of its file that is read less often, or of another file's.
// Keys are read from end to end, so replacing the least recently used would never give a hit.
//
// An automatic cache keeps another file's piece if that has been used since this one's previous read.
// So a key that runs once between another's proofs, or in turns with it, takes nothing from it.
func (h *Host) offer(file *cachedFile, id pieceID, w reuse, previous uint64, b *buffer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if file.keys == 0 || file.pieces[id] != nil || h.cached > h.limit || h.auto != nil && !b.pinned {
		return
	}
	displaces := func(other *cachedFile, its reuse) bool {
		switch victim := other.newest(its); {
		case victim == nil:
			return false
		case other == file:
			return its < w
		default:
			return h.auto == nil || victim.usedAt < previous
		}
	}
	size := int64(len(b.bytes))
	for its := readByEachPass; its <= readByEachRun; its++ {
		for _, other := range h.files {
			for h.cached+size > h.limit && displaces(other, its) {
				h.evict(other, its)
			}
		}
	}
	if h.cached+size <= h.limit {
		file.pieces[id], file.byReuse[w], b.cached, b.usedAt = b, append(file.byReuse[w], id), true, h.clock
		h.cached += size
		file.bytes.Add(size)
	}
}

// unused returns the bytes by which the cache may still grow.
func (h *Host) unused() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return max(0, h.limit-h.cached)
}

// evict returns a file's newest piece with the given reuse to the ring. It needs the mutex.
func (h *Host) evict(file *cachedFile, w reuse) {
	last := len(file.byReuse[w]) - 1
	b := file.pieces[file.byReuse[w][last]]
	delete(file.pieces, file.byReuse[w][last])
	file.byReuse[w], b.cached = file.byReuse[w][:last], false
	file.bytes.Add(-int64(len(b.bytes)))
	if h.cached -= int64(len(b.bytes)); b.users == 0 {
		h.idle = append(h.idle, b)
	}
}

// forget frees a file's share of the cache.
func (h *Host) forget(d *cudaDevice, file *cachedFile) {
	h.mu.Lock()
	ring := len(h.idle)
	h.evictAll(file)
	h.unlockAndTrim(d, ring)
}

func (h *Host) evictAll(file *cachedFile) {
	for w := range file.byReuse {
		for len(file.byReuse[w]) > 0 {
			h.evict(file, reuse(w))
		}
	}
}

// open and close count the keys that read a file. Its pieces go with the last.
func (h *Host) open(identity string) *cachedFile {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.files[identity] == nil {
		h.files[identity] = &cachedFile{identity: identity, pieces: map[pieceID]*buffer{}, missedAt: map[readStart]uint64{}}
	}
	h.files[identity].keys++
	return h.files[identity]
}

func (h *Host) close(d *cudaDevice, file *cachedFile) {
	h.mu.Lock()
	ring := len(h.idle)
	if file.keys--; file.keys == 0 {
		h.evictAll(file)
		delete(h.files, file.identity)
	}
	h.unlockAndTrim(d, ring)
}

// isShared reports whether more than one key reads the file.
func (h *Host) isShared(file *cachedFile) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return file.keys > 1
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
