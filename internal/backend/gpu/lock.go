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
	l.waiting.Add(1)
	l.token() <- struct{}{}
	l.waiting.Add(-1)
}

// TryLock does not count as a waiter for isWanted.
func (l *lock) TryLock() bool {
	select {
	case l.token() <- struct{}{}:
		return true
	default:
		return false
	}
}

func (l *lock) token() chan struct{} {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	return l.held
}

func (l *lock) isHeld() bool { return len(l.token()) > 0 }

func (l *lock) Unlock() { <-l.held }

func (l *lock) isWanted() bool { return l.waiting.Load() > 0 }
