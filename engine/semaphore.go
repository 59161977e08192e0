package engine

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A computeSemaphore lets one run at a time use a card's kernels. When it is released it passes straight
// to the most urgent waiter, oldest first. A run that was preempted keeps its place at the front of its
// class, so it resumes before another of its class can overwrite its workspace.
type computeSemaphore struct {
	kernels *semaphore.Weighted

	mu      sync.Mutex
	waiters []*waiter // in order of service
}

type waiter struct {
	class   int
	granted chan struct{}
}

func newComputeSemaphore() *computeSemaphore {
	return &computeSemaphore{kernels: semaphore.NewWeighted(1)}
}

// acquire waits for the semaphore, behind the other waiters of its class.
func (s *computeSemaphore) acquire(ctx context.Context, class int) error {
	s.mu.Lock()
	if s.kernels.TryAcquire(1) {
		s.mu.Unlock()
		return nil
	}
	w := s.addWaiter(class, class+1)
	s.mu.Unlock()
	return s.wait(ctx, w)
}

// yield passes the semaphore to the more urgent classes, and waits to have it back
// before any other waiter of its own. After an error it is not held.
func (s *computeSemaphore) yield(ctx context.Context, class int) error {
	s.mu.Lock()
	w := s.addWaiter(class, class)
	s.handOver()
	s.mu.Unlock()
	return s.wait(ctx, w)
}

func (s *computeSemaphore) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handOver()
}

// isWantedAbove reports whether a class more urgent than the given one waits.
func (s *computeSemaphore) isWantedAbove(class int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiters) > 0 && s.waiters[0].class < class
}

// addWaiter inserts a waiter ahead of all those whose class is `before` or less urgent.
func (s *computeSemaphore) addWaiter(class, before int) *waiter {
	w := &waiter{class, make(chan struct{})}
	i, _ := slices.BinarySearchFunc(s.waiters, before, func(w *waiter, class int) int { return w.class - class })
	s.waiters = slices.Insert(s.waiters, i, w)
	return w
}

func (s *computeSemaphore) handOver() {
	if len(s.waiters) == 0 {
		s.kernels.Release(1)
		return
	}
	close(s.waiters[0].granted)
	s.waiters = slices.Delete(s.waiters, 0, 1)
}

func (s *computeSemaphore) wait(ctx context.Context, w *waiter) error {
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.waiters, w); i >= 0 {
		s.waiters = slices.Delete(s.waiters, i, i+1)
	} else {
		s.handOver() // it was granted meanwhile
	}
	return ctx.Err()
}
