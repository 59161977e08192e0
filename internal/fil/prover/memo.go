package prover

import (
	"context"
	"sync"

	"github.com/kilnzk/kiln/internal/fil"
)

// A memo holds one costly value for each circuit. Failures are not kept. The zero
// value is empty.
type memo[V any] struct {
	slots sync.Map // fil.Circuit to *slot[V]
}

type slot[V any] struct {
	lock  chan struct{} // a channel, so that the wait can be cancelled
	value *V
}

// get returns the circuit's value, which one caller at a time tries to compute.
func (m *memo[V]) get(ctx context.Context, c fil.Circuit, compute func() (*V, error)) (*V, error) {
	entry, _ := m.slots.LoadOrStore(c, &slot[V]{lock: make(chan struct{}, 1)})
	s := entry.(*slot[V])
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.value == nil {
		value, err := compute()
		if err != nil {
			return nil, err
		}
		s.value = value
	}
	return s.value, nil
}

func (m *memo[V]) forget(c fil.Circuit) { m.slots.Delete(c) }
