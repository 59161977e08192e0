// Package budget accounts for the host memory of witness buffers and key points.
package budget

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// CriticalReserve is the part of a budget that only the critical class may use: five
// witnesses of 12 MB. A budget under 1 GiB reserves a sixteenth.
const CriticalReserve = 64 * bytesize.MiB

// ErrExceeded means that a key does not fit, even when every buffer has been freed.
var ErrExceeded = errors.New("over the host memory budget")

// A Budget counts bytes. Only Left is safe for concurrent use.
//
// Keys may take only so much that the largest witness of any loaded key still fits beside
// the reserve. Hence a job whose key is loaded gets a buffer once the partitions under way
// have finished, and memory cannot deadlock.
type Budget struct {
	limit, reserve int64
	keys, buffers  int64
	requested      int64 // requested by keys that wait for buffers to be freed
	peak           int64
	claimed        atomic.Int64 // keys + buffers + requested
}

// New returns a budget of which nothing is used.
func New(limit int64) *Budget { return &Budget{limit: limit, reserve: min(CriticalReserve, limit/16)} }

// Usage returns what keys and buffers hold now, and the most that they have together.
func (b *Budget) Usage() (keys, buffers, peak int64) { return b.keys, b.buffers, b.peak }

// Left returns the bytes that are neither held nor requested.
func (b *Budget) Left() int64 { return b.limit - b.claimed.Load() }

// add changes one of the counts that make up claimed.
func (b *Budget) add(count *int64, bytes int64) {
	*count += bytes
	b.claimed.Add(bytes)
}

// TakeBuffer counts a new buffer, or else returns how many bytes must be freed first. Only a critical one
// may use the reserve, and what keys have requested.
func (b *Budget) TakeBuffer(size int64, critical bool) (lack int64) {
	lack = b.keys + b.buffers + size - b.limit
	if !critical {
		lack += b.reserve + b.requested
	}
	if lack > 0 {
		return lack
	}
	b.add(&b.buffers, size)
	b.peak = max(b.peak, b.keys+b.buffers)
	return 0
}

// FreeBuffer undoes TakeBuffer.
func (b *Budget) FreeBuffer(size int64) { b.add(&b.buffers, -size) }

// CanEverHold reports whether a witness fits when nothing else is held.
func (b *Budget) CanEverHold(witness int64) bool { return witness+b.reserve <= b.limit }

// Check says why more points and a witness would not fit even with all buffers freed. stuck is the bytes
// of the buffers that never will be.
func (b *Budget) Check(points, witness, stuck int64) error {
	taken := b.keys + b.requested + stuck
	if b.CanEverHold(taken + points + witness) {
		return nil
	}
	return fmt.Errorf("%w of %s: it needs %s for its points and %s for witnesses, and %s is taken", ErrExceeded,
		bytesize.Format(b.limit), bytesize.Format(points), bytesize.Format(witness+b.reserve), bytesize.Format(taken))
}

// Request sets aside for a key the bytes that Check has allowed. Grant or Cancel must follow.
func (b *Budget) Request(bytes int64) { b.add(&b.requested, bytes) }

// Cancel undoes Request.
func (b *Budget) Cancel(bytes int64) { b.add(&b.requested, -bytes) }

// Shortfall returns the bytes of buffers that must be freed before the requests can be granted.
func (b *Budget) Shortfall() int64 {
	if b.requested == 0 {
		return 0
	}
	return max(0, b.keys+b.buffers+b.requested+b.reserve-b.limit)
}

// Grant gives a key what it has requested, if there is no shortfall, and reports whether it did.
func (b *Budget) Grant(bytes int64) bool {
	if b.Shortfall() > 0 {
		return false
	}
	b.requested -= bytes
	b.keys += bytes
	b.peak = max(b.peak, b.keys+b.buffers)
	return true
}

// FreeKey returns bytes that were granted.
func (b *Budget) FreeKey(bytes int64) { b.add(&b.keys, -bytes) }
