package gpu

import "github.com/kilnzk/kiln/internal/backend"

// The system's page cache drops what was used longest ago, so a cycle of reads that is larger than it
// gets almost no hits. A key that streams so much therefore leaves a fixed part there, and has the
// system drop each other piece as soon as it has been read.

// PageCacheKeeps returns how many of a key's streamed bytes stay in a page cache of `room` bytes.
// If not all do, an eighth of the room is left for pieces on their way and for other programs' files.
func PageCacheKeeps(streamed, room int64) int64 {
	if streamed <= room {
		return streamed
	}
	return room - room/8
}

// A streamedRange is the end of a query, from the first point that the card does not hold.
type streamedRange struct {
	first, end, pointBytes int
	reuse                  reuse
}

func (r streamedRange) bytes() int64 { return int64(r.end-r.first) * int64(r.pointBytes) }

func totalBytes(ranges []streamedRange) (bytes int64) {
	for _, r := range ranges {
		bytes += r.bytes()
	}
	return bytes
}

// streamedRanges returns one for each query. It needs the workspace.
func (k *key) streamedRanges() []streamedRange {
	ranges := make([]streamedRange, len(k.wide))
	for query := range ranges {
		ranges[query] = streamedRange{first: k.points(query), end: k.points(query), pointBytes: k.pointSize(query)}
	}
	for a := range k.arrays() {
		if held := a.heldRange().End; held < a.count && !a.unused {
			r := &ranges[a.query]
			r.first, r.reuse = min(r.first, k.indexInQuery(a, held)), max(r.reuse, a.reuse())
		}
	}
	return ranges
}

// keptEnds returns, for each query, the end of the streamed points that stay in the page cache, or nil
// if all do. Points that every run reads are kept before those that only a pass reads. The pinned cache
// fills in the same order, so its size can be added to the room.
func keptEnds(ranges []streamedRange, room int64) []int {
	streamed := totalBytes(ranges)
	left := PageCacheKeeps(streamed, room)
	if left == streamed {
		return nil
	}
	ends := make([]int, len(ranges))
	for w := readByEachRun; w > readOnce; w-- {
		for query, r := range ranges {
			if r.reuse == w {
				kept := min(left, r.bytes())
				ends[query], left = r.first+int(kept)/r.pointBytes, left-kept
			}
		}
	}
	return ends
}

// keptInPageCache returns the range of a query's points that are to stay in the page cache once they have
// been read. That is all of them if several cards read the file, since each then finds there what
// another has just read. It also notes whether the file is crowded, once the pinned cache is full.
// It needs the workspace.
func (k *key) keptInPageCache(query int) (first, end int) {
	if host, file := k.device.host, k.file.cache; file.identity != "" {
		ranges, room := k.streamedRanges(), host.pageCacheRoom()
		streamed, cached := totalBytes(ranges), file.bytes.Load()
		file.crowded.Store(streamed > room-min(host.unused(), max(0, streamed-cached)))
		if ends := keptEnds(ranges, room+cached); ends != nil && !host.isShared(file) {
			return ranges[query].first, ends[query]
		}
	}
	return 0, k.points(query)
}

// dropPages takes out of the page cache the points that have been read of a piece, unless they are to stay.
//
// The system drops only whole folios, of up to 2 MiB, so those at the seams of pieces would stay: up to a
// third of all. They are dropped later, with two pieces whose reads have ended by then.
func (t *transfer) dropPages(number, from, to int) {
	drop := func(first, end int) {
		if first >= 0 && (end <= t.keptFirst || first >= t.keptEnd || t.isSpareCopy(first, end)) {
			backend.DropPages(t.key.file.Reader, t.query, first, end-first)
		}
	}
	drop(from, to)
	ended := (number - t.key.device.tuning.reads) * t.piecePoints()
	drop(ended-2*t.piecePoints(), ended)
}

// isSpareCopy reports whether the page cache is short of room, and the pinned cache has these points of
// one or two pieces.
func (t *transfer) isSpareCopy(first, end int) bool {
	host, file := t.key.device.host, t.key.file.cache
	return file.crowded.Load() && host.holds(file, pieceID{t.query, first / t.piecePoints()}) &&
		host.holds(file, pieceID{t.query, (end - 1) / t.piecePoints()})
}
