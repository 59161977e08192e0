package device

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A Memory counts what is allocated on a card against a limit. It is safe for
// concurrent use.
type Memory struct {
	card  Card
	limit int

	mu         sync.Mutex
	used, peak int
}

// driverHeadroom stays free for the driver, which loads kernels as they are
// first used and rounds allocations up.
const driverHeadroom = 256 << 20

// NewMemory allows limit bytes of the card, or for zero whatever is free.
func NewMemory(card Card, limit int) *Memory {
	return &Memory{card: card, limit: cmp.Or(limit, math.MaxInt)}
}

// Usage returns the bytes allocated now, and the most there have been.
func (m *Memory) Usage() (used, peak int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used, m.peak
}

// Available returns what both the limit and the card's other users leave.
func (m *Memory) Available() (int, error) {
	free, err := m.card.FreeMemory()
	used, _ := m.Usage()
	return max(0, min(m.limit-used, int(free)-driverHeadroom)), err
}

func (m *Memory) account(bytes int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if bytes > m.limit-m.used {
		return false
	}
	m.used += bytes
	m.peak = max(m.peak, m.used)
	return true
}

// A Scope owns resources that are freed together, and is used by one goroutine
// at a time. After a request fails, later ones return zero values and Err
// reports the failure.
type Scope struct {
	memory *Memory
	undo   []func()
	err    error
}

// NewScope returns an empty scope.
func (m *Memory) NewScope() *Scope { return &Scope{memory: m} }

// Err returns the first failure.
func (s *Scope) Err() error { return s.err }

// Alloc returns device memory, aligned to 256 bytes; for no bytes, zero.
func (s *Scope) Alloc(bytes int) Ptr {
	if s.err != nil || bytes == 0 {
		return 0
	}
	m := s.memory
	if !m.account(bytes) {
		s.err = fmt.Errorf("allocate %d bytes within the VRAM limit: %w", bytes, ErrOutOfMemory)
		return 0
	}
	var address Ptr
	if address, s.err = m.card.Alloc(bytes); s.err != nil {
		m.account(-bytes)
		return 0
	}
	s.undo = append(s.undo, func() {
		m.card.Free(address)
		m.account(-bytes)
	})
	return address
}

// Host returns host memory for transfers, pinned unless the system refuses, in
// which case transfers still work but block.
func (s *Scope) Host(bytes int) []byte {
	if s.err != nil {
		return nil
	}
	var buf []byte
	if buf, s.err = hostmem.Alloc(bytes); s.err != nil {
		return nil
	}
	s.undo = append(s.undo, func() { hostmem.Free(buf) })
	hostmem.Touch(buf)
	if card := s.memory.card; bytes > 0 && card.Pin(buf) == nil {
		s.undo = append(s.undo, func() { _ = card.Unpin(buf) })
	}
	return buf
}

// Stream returns a new stream.
func (s *Scope) Stream(highPriority bool) Stream {
	if s.err != nil {
		return nil
	}
	var stream Stream
	if stream, s.err = s.memory.card.NewStream(highPriority); s.err != nil {
		return nil
	}
	s.undo = append(s.undo, stream.Close)
	return stream
}

// Free releases everything, newest first, and leaves the scope as new. Its
// memory must be idle, or in use only by streams that the scope made later.
func (s *Scope) Free() {
	for i := len(s.undo) - 1; i >= 0; i-- {
		s.undo[i]()
	}
	s.undo, s.err = nil, nil
}

// Align rounds a size up so that an array placed after it is aligned as Alloc's are.
func Align(bytes int) int { return (bytes + 255) &^ 255 }
