package gpu

import (
	"sync/atomic"
)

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
	if h.cached+size <= min(h.limit, h.urgentLimit()) {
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
