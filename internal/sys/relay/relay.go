// Package relay passes log lines and events to consumers that may block, such as a
// pipe that nobody reads, without ever blocking the producer.
package relay

import (
	"context"
	"sync"
	"time"
)

// Patience is the longest that Settle waits for a consumer.
const Patience = time.Second

// A Queue delivers items in order, one at a time, from a goroutine that exists only
// while items wait; so it needs no closing. It is safe for concurrent use.
type Queue[T any] struct {
	limit   int
	deliver func(T)

	mu      sync.Mutex
	items   []entry[T] // the first is being delivered
	size    int        // of items
	since   time.Time  // when that delivery began
	dropped int64
}

type entry[T any] struct {
	item      T
	size      int
	delivered chan struct{} // made when someone waits for it
}

// NewQueue returns a queue whose undelivered items have sizes that sum to at most limit.
func NewQueue[T any](limit int, deliver func(T)) *Queue[T] {
	return &Queue[T]{limit: limit, deliver: deliver}
}

// Put queues an item, or drops and counts it if it does not fit.
func (q *Queue[T]) Put(item T, size int) (queued bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size+size > q.limit {
		q.dropped++
		return false
	}
	q.size += size
	if q.items = append(q.items, entry[T]{item: item, size: size}); len(q.items) == 1 {
		q.since = time.Now()
		go q.run(item)
	}
	return true
}

func (q *Queue[T]) run(item T) {
	for more := true; more; item, more = q.next() {
		q.deliver(item)
	}
}

// next removes the item that has been delivered, and returns the one after it.
func (q *Queue[T]) next() (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	done := q.items[0]
	if done.delivered != nil {
		close(done.delivered)
	}
	q.items[0], q.items = entry[T]{}, q.items[1:]
	q.size, q.since = q.size-done.size, time.Now()
	if len(q.items) == 0 {
		q.items = nil
		return item, false
	}
	return q.items[0].item, true
}

// Dropped returns the number of items that did not fit.
func (q *Queue[T]) Dropped() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush waits until the items queued so far have been delivered, or ctx ends.
func (q *Queue[T]) Flush(ctx context.Context) error {
	delivered, _ := q.watch()
	if delivered == nil {
		return nil
	}
	select {
	case <-delivered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Settle is Flush until Patience after the current delivery began. So a consumer that
// has stalled costs that time once, however often Settle is called.
func (q *Queue[T]) Settle() {
	if delivered, since := q.watch(); delivered != nil {
		select {
		case <-delivered:
		case <-time.After(Patience - time.Since(since)):
		}
	}
}

// watch returns a channel that the last item's delivery closes, or nil if none waits.
func (q *Queue[T]) watch() (delivered <-chan struct{}, since time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return nil, q.since
	}
	last := &q.items[len(q.items)-1]
	if last.delivered == nil {
		last.delivered = make(chan struct{})
	}
	return last.delivered, q.since
}
