package intake

import (
	"context"
	"sync"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
)

// A Hold is one request's share of its class's bytes and, from the arrival of its
// last byte until Decoded, one of the class's decoders. Its methods may be called
// more than once, from any goroutine.
type Hold struct {
	gate  *Gate
	class jobs.Class
	size  int64

	mu                        sync.Mutex
	decoding, taken, released bool
}

type holdKey struct{}

// Take returns the hold of a call that came through Guard, and makes the caller
// responsible for releasing it. It returns nil if the call is already over.
func Take(ctx context.Context) *Hold {
	h, ok := ctx.Value(holdKey{}).(*Hold)
	if !ok {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released {
		return nil
	}
	h.taken = true
	return h
}

// Decoded lets the next request be decoded.
func (h *Hold) Decoded() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endDecoding()
}

// Release gives back all that the request holds.
func (h *Hold) Release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.release()
}

func (h *Hold) releaseUnlessTaken() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.taken {
		h.release()
	}
}

func (h *Hold) startDecoding(ctx context.Context) error {
	if err := h.gate.decoding[h.class].Acquire(ctx, 1); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decoding = true
	return nil
}

func (h *Hold) endDecoding() {
	if h.decoding {
		h.decoding = false
		h.gate.decoding[h.class].Release(1)
	}
}

func (h *Hold) release() {
	h.endDecoding()
	if h.released {
		return
	}
	h.released = true
	h.gate.mu.Lock()
	defer h.gate.mu.Unlock()
	h.gate.held[h.class] -= h.size
}
