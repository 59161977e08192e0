package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

var (
	errTooLarge = errors.New("the request is too large")
	errStopping = refusal{codes.Unavailable, errors.New("the daemon is stopping and takes no new jobs")}
	errAllAway  = refusal{codes.ResourceExhausted, errors.New("the queue is full of jobs that wait for this daemon's own fallback")}
)

// Limits bound each class's queue.
type Limits struct {
	Message int64               // the size of one request
	Bytes   [jobs.Classes]int64 // of the requests in a queue
	Jobs    int                 // their number
	Waiting int                 // calls that wait for room
}

// queues give each class's room to its calls in the order of their arrival.
type queues struct {
	mu      sync.Mutex
	limits  Limits
	classes [jobs.Classes]queue
	// The classes below least get no more room. idle is made by Drain, and closed when
	// no request is left. Once closed is set, no call waits.
	least  jobs.Class
	idle   chan struct{}
	closed bool
}

type queue struct {
	bytes   int64
	holding []*place
	waiting []*place
}

// A place is a call's, first in the line and then in the queue.
type place struct {
	Call
	queues *queues
	size   int64
	answer chan error // nil gives it room; has a buffer of one
	away   int        // calls of the fallback that its job waits for
}

// enter takes room for a request. Unless mayWait is set, there must be room now.
func (q *queues) enter(ctx context.Context, call Call, size int64, mayWait bool) (*place, error) {
	w, class, start := &place{Call: call, queues: q, size: size, answer: make(chan error, 1)}, jobs.ClassOf(call.Kind), time.Now()
	q.change(func() {
		if err := q.refuse(class, size, mayWait); err != nil {
			w.answer <- err
		} else {
			q.classes[class].waiting = append(q.classes[class].waiting, w)
		}
	})
	defer context.AfterFunc(ctx, func() {
		q.change(func() {
			line := &q.classes[class].waiting
			if i := slices.Index(*line, w); i >= 0 {
				*line = slices.Delete(*line, i, i+1)
				w.answer <- refusal{codes.Canceled, fmt.Errorf("the caller went after waiting %v for room", time.Since(start).Round(time.Millisecond))}
			}
		})
	})()
	if err := <-w.answer; err != nil {
		return nil, err
	}
	return w, nil
}

// leave gives the room back. It may be called once.
func (p *place) leave() {
	p.queues.change(func() {
		c := &p.queues.classes[jobs.ClassOf(p.Kind)]
		c.bytes -= p.size
		c.holding = slices.DeleteFunc(c.holding, func(other *place) bool { return other == p })
	})
}

// refuse returns why a call may not join its class's line. The caller holds the mutex.
func (q *queues) refuse(class jobs.Class, size int64, mayWait bool) error {
	c := &q.classes[class]
	exhausted := func(format string, args ...any) error {
		return refusal{codes.ResourceExhausted, fmt.Errorf(format, args...)}
	}
	switch {
	case size > q.limits.Message:
		return exhausted("%w: it is %s, and the limit is %s (limits.max_message_size)", errTooLarge, bytesize.Format(size), bytesize.Format(q.limits.Message))
	case size > q.limits.Bytes[class]:
		return exhausted("%w: it is %s, and the %v queue holds %s (limits.max_queued_bytes)",
			errTooLarge, bytesize.Format(size), class, bytesize.Format(q.limits.Bytes[class]))
	case q.closed || !mayWait && class < q.least:
		return errStopping
	case len(c.waiting) == 0 && q.fits(class, size):
		return nil
	case !mayWait:
		return exhausted("the %v queue is full, with %d of %d jobs (limits.max_queued_jobs) and %s of %s (limits.max_queued_bytes); try again later, or call Prove, which waits",
			class, len(c.holding), q.limits.Jobs, bytesize.Format(c.bytes), bytesize.Format(q.limits.Bytes[class]))
	case len(c.waiting) >= q.limits.Waiting:
		return exhausted("%d calls already wait for room in the %v queue; try again later", len(c.waiting), class)
	}
	return nil
}

// fits lets anything into an empty queue, whose limit may have shrunk under a waiting call.
func (q *queues) fits(class jobs.Class, size int64) bool {
	c := &q.classes[class]
	return class >= q.least && (len(c.holding) == 0 || len(c.holding) < q.limits.Jobs && c.bytes+size <= q.limits.Bytes[class])
}

// change makes a change under the mutex, and then gives out the room that there is.
func (q *queues) change(apply func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	apply()
	empty := true
	for class := range jobs.Classes {
		c := &q.classes[class]
		for len(c.waiting) > 0 && q.fits(class, c.waiting[0].size) {
			c.bytes += c.waiting[0].size
			c.holding = append(c.holding, c.waiting[0])
			c.waiting[0].answer <- nil
			c.waiting = slices.Delete(c.waiting, 0, 1)
		}
		c.breakCircle()
		empty = empty && len(c.holding) == 0
	}
	if empty && q.idle != nil {
		close(q.idle)
		q.least, q.idle = jobs.Classes, nil
	}
}

// breakCircle refuses the forwarded calls that wait, if all the room is held by jobs that are at the
// fallback. Those may be waiting there for the room that these calls' jobs hold.
func (c *queue) breakCircle() {
	if len(c.holding) == 0 || slices.ContainsFunc(c.holding, func(p *place) bool { return p.away == 0 }) {
		return
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(p *place) bool {
		if p.Forwarded {
			p.answer <- errAllAway
		}
		return p.Forwarded
	})
}

// SetLimits takes effect at once. Requests that have room keep it.
func (q *queues) SetLimits(limits Limits) { q.change(func() { q.limits = limits }) }

// Drain gives no more room to the classes below least. The channel is closed when no request
// is left, and from then on no class gets any. Calls still wait, until Close, since a node
// that is refused spends its retries at once. Drain may be called once.
func (q *queues) Drain(least jobs.Class) <-chan struct{} {
	idle := make(chan struct{})
	q.change(func() { q.least, q.idle = least, idle })
	return idle
}

// Close refuses the calls that wait, and all later ones.
func (q *queues) Close() {
	q.change(func() {
		q.least, q.closed = jobs.Classes, true
		for class := range q.classes {
			for _, w := range q.classes[class].waiting {
				w.answer <- errStopping
			}
			q.classes[class].waiting = nil
		}
	})
}

// A Load is what the queues hold at one moment.
type Load struct {
	Bytes   int64            // of the requests that have room
	Waiting map[fil.Kind]int // calls that wait for it
}

// Load returns the present load.
func (q *queues) Load() Load {
	q.mu.Lock()
	defer q.mu.Unlock()
	load := Load{Waiting: map[fil.Kind]int{}}
	for _, c := range q.classes {
		load.Bytes += c.bytes
		for _, w := range c.waiting {
			load.Waiting[w.Kind]++
		}
	}
	return load
}
