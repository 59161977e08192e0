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
)

// A Host is the pinned memory through which cards read their keys. Each buffer takes one piece
// of a file. A few go round as a ring, and up to a limit more keep their pieces as a cache.
// The cards of an engine share one. It is safe for concurrent use, and holds no memory while
// no file is open.
//
// A pinning serves every card. Each caller pins and unpins through its own, so that none depends on
// another that has failed.
type Host struct {
	cacheBytes int64
	// pinError is the first refusal to pin a buffer.
	pinError atomic.Pointer[error]
	// Other reads of files leave the disk to urgent loads, and other loads to urgent runs too.
	urgentLoads, urgentRuns atomic.Int32

	// mu is never held across a call to a card, which might hang.
	mu       sync.Mutex
	unpinned bool
	all      map[*buffer]bool
	idle     []*buffer
	files    map[string]*cachedFile // by identity
	cached   int64
}

// NewHost allows the cache so many bytes.
func NewHost(cacheBytes int64) *Host {
	return &Host{cacheBytes: cacheBytes, all: map[*buffer]bool{}, files: map[string]*cachedFile{}}
}

type buffer struct {
	bytes  []byte
	pinned bool
	users  int
	cached bool
}

// A worth says how soon a piece will be read again.
type worth int

const (
	readOnce worth = iota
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
	byWorth  [readByEachRun + 1][]pieceID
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

// unlockAndTrim frees all but so many idle buffers, or all if no file is open.
func (h *Host) unlockAndTrim(d *cudaDevice, keep int) {
	if len(h.files) == 0 {
		keep = 0
	}
	surplus := slices.Clone(h.idle[keep:])
	h.idle = h.idle[:keep]
	for _, b := range surplus {
		delete(h.all, b)
	}
	h.mu.Unlock()
	for _, b := range surplus {
		if b.setPinned(d, false) == nil {
			hostmem.Free(b.bytes)
			continue
		}
		h.mu.Lock() // It waits for a card that works.
		h.all[b], h.idle = true, append(h.idle, b)
		h.mu.Unlock()
	}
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
	b := file.pieces[id]
	if b != nil {
		b.users++
	}
	return b
}

// mayKeep reports whether it is worth reading the whole of a piece, to offer it.
func (h *Host) mayKeep(file *cachedFile, w worth) bool {
	return h.cacheBytes > 0 && file.identity != "" && w > readOnce
}

// offer caches a piece if it fits, in place of another file's or of one that is worth less. Keys
// are read from end to end, so replacing the least recently used would never give a hit.
func (h *Host) offer(file *cachedFile, id pieceID, w worth, b *buffer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if file.keys == 0 || file.pieces[id] != nil {
		return
	}
	size := int64(len(b.bytes))
	for lesser := readByEachPass; lesser <= readByEachRun; lesser++ {
		for _, other := range h.files {
			for (other != file || lesser < w) && h.cached+size > h.cacheBytes && len(other.byWorth[lesser]) > 0 {
				h.evict(other, lesser)
			}
		}
	}
	if h.cached+size <= h.cacheBytes {
		file.pieces[id], file.byWorth[w], b.cached = b, append(file.byWorth[w], id), true
		h.cached += size
		file.bytes.Add(size)
	}
}

// evict returns a file's newest piece of some worth to the ring. It needs the mutex.
func (h *Host) evict(file *cachedFile, w worth) {
	last := len(file.byWorth[w]) - 1
	b := file.pieces[file.byWorth[w][last]]
	delete(file.pieces, file.byWorth[w][last])
	file.byWorth[w], b.cached = file.byWorth[w][:last], false
	file.bytes.Add(-int64(len(b.bytes)))
	if h.cached -= int64(len(b.bytes)); b.users == 0 {
		h.idle = append(h.idle, b)
	}
}

// forget empties a file's share of the cache.
func (h *Host) forget(file *cachedFile) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.evictAll(file)
}

func (h *Host) evictAll(file *cachedFile) {
	for w := range file.byWorth {
		for len(file.byWorth[w]) > 0 {
			h.evict(file, worth(w))
		}
	}
}

// open and close count the keys that read a file. Its pieces go with the last.
func (h *Host) open(identity string) *cachedFile {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.files[identity] == nil {
		h.files[identity] = &cachedFile{identity: identity, pieces: map[pieceID]*buffer{}}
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

// setPinned applies to the buffers that there are, which must be idle, and to later ones.
func (h *Host) setPinned(d *cudaDevice, pinned bool) (err error) {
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
