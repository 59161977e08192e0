package gpu

import (
	"sync"
	"sync/atomic"
)

// A lock is a mutex that may be held across calls to a card. It passes to its waiters in turn, and
// its holder can see that there are any. The zero value is ready.
type lock struct {
	once    sync.Once
	held    chan struct{}
	waiting atomic.Int32
}

func (l *lock) Lock() {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	l.waiting.Add(1)
	l.held <- struct{}{}
	l.waiting.Add(-1)
}

func (l *lock) Unlock() { <-l.held }

func (l *lock) isWanted() bool { return l.waiting.Load() > 0 }
