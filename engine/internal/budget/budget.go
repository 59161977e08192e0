// Package budget accounts for the host memory of witness buffers and key points.
package budget

import (
	"errors"
	"fmt"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// CriticalReserve is the part of a budget that only the critical class may use: five
// witnesses of 12 MB. A budget under 1 GiB reserves a sixteenth.
const CriticalReserve = 64 * bytesize.MiB

// ErrExceeded means that a key does not fit, even when every buffer has been freed.
var ErrExceeded = errors.New("over the host memory budget")

// A Budget counts bytes. It is not safe for concurrent use.
//
// Keys may take only so much that the largest witness of any loaded key still fits beside
// the reserve. Hence a job whose key is loaded gets a buffer once the partitions under way
// have finished, and memory cannot deadlock.
type Budget struct {
	limit, reserve int64
	keys, buffers  int64
	claimed        int64 // promised to keys that wait for buffers to be freed
	peak           int64
}

// New returns a budget of which nothing is used.
func New(limit int64) *Budget { return &Budget{limit: limit, reserve: min(CriticalReserve, limit/16)} }

// Usage returns what keys and buffers hold now, and the most that they have together.
func (b *Budget) Usage() (keys, buffers, peak int64) { return b.keys, b.buffers, b.peak }

// TakeBuffer counts a new buffer, or else returns how many bytes must be freed first. Only
// a critical one may use the reserve, and what keys have claimed.
func (b *Budget) TakeBuffer(size int64, critical bool) (lack int64) {
	lack = b.keys + b.buffers + size - b.limit
	if !critical {
		lack += b.reserve + b.claimed
	}
	if lack > 0 {
		return lack
	}
	b.buffers += size
	b.peak = max(b.peak, b.keys+b.buffers)
	return 0
}

// FreeBuffer undoes TakeBuffer.
func (b *Budget) FreeBuffer(size int64) { b.buffers -= size }

// CanEverHold reports whether a witness fits when nothing else is held.
func (b *Budget) CanEverHold(witness int64) bool { return witness+b.reserve <= b.limit }

// Check says why more points and a witness do not fit once all buffers are freed, but for
// the stuck bytes that never will be.
func (b *Budget) Check(points, witness, stuck int64) error {
	taken := b.keys + b.claimed + stuck
	if b.CanEverHold(taken + points + witness) {
		return nil
	}
	return fmt.Errorf("%w of %s: it needs %s for its points and %s for witnesses, and %s is taken", ErrExceeded,
		bytesize.Format(b.limit), bytesize.Format(points), bytesize.Format(witness+b.reserve), bytesize.Format(taken))
}

// Claim promises a key the bytes that Check has allowed. Settle or Withdraw must follow.
func (b *Budget) Claim(bytes int64) { b.claimed += bytes }

// Withdraw undoes Claim.
func (b *Budget) Withdraw(bytes int64) { b.claimed -= bytes }

// Owed returns the bytes of buffers that must be freed before the claims can be settled.
func (b *Budget) Owed() int64 {
	if b.claimed == 0 {
		return 0
	}
	return max(0, b.keys+b.buffers+b.claimed+b.reserve-b.limit)
}

// Settle gives a key what it has claimed, if nothing is owed, and reports whether it did.
func (b *Budget) Settle(bytes int64) bool {
	if b.Owed() > 0 {
		return false
	}
	b.claimed -= bytes
	b.keys += bytes
	b.peak = max(b.peak, b.keys+b.buffers)
	return true
}

// FreeKey returns bytes that were settled.
func (b *Budget) FreeKey(bytes int64) { b.keys -= bytes }
