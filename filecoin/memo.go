package filecoin

import (
	"context"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/internal/fil"
)

// A memo holds one costly value for each circuit. Failures are not kept. The zero
// value is empty.
type memo[V any] struct {
	slots sync.Map // fil.Circuit to *slot[V]
}

type slot[V any] struct {
	lock  *semaphore.Weighted // of one, so that the wait can be cancelled
	value *V
	files []os.FileInfo // as they were before value was computed; nil for one that was missing
}

// get returns the circuit's value, which one caller at a time tries to compute. A value that
// comes from files is computed again when one of them has been replaced or written to.
func (m *memo[V]) get(ctx context.Context, c fil.Circuit, compute func() (*V, error), paths ...string) (*V, error) {
	entry, _ := m.slots.LoadOrStore(c, &slot[V]{lock: semaphore.NewWeighted(1)})
	s := entry.(*slot[V])
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.lock.Release(1)
	files, stale := make([]os.FileInfo, len(paths)), s.value == nil
	for i, path := range paths {
		files[i], _ = os.Stat(path) // if the disk is briefly unavailable, the value in memory is kept
		stale = stale || files[i] != nil && !unchanged(s.files[i], files[i])
	}
	if stale {
		s.value = nil
		value, err := compute()
		if err != nil {
			return nil, err
		}
		s.value, s.files = value, files
	}
	return s.value, nil
}

func unchanged(before, now os.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func (m *memo[V]) forget(c fil.Circuit) { m.slots.Delete(c) }
