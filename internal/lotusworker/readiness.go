package lotusworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

var errStarting = errors.New("starting")

// A condition is something that proving depends on. It is safe for concurrent use.
type condition struct {
	mu    sync.Mutex
	fault error
	since time.Time // when it last stopped holding
}

// set records a fault, or nil, and reports whether that is news.
func (c *condition) set(fault error) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault == nil {
		c.since = time.Now()
	}
	changed = fmt.Sprint(fault) != fmt.Sprint(c.fault)
	c.fault = fault
	return changed
}

func (c *condition) err() error { return c.failedFor(0) }

// failedFor returns the fault, if there has been one for at least d.
func (c *condition) failedFor(d time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.since) < d {
		return nil
	}
	return c.fault
}

// canProve returns nil if a proof of the role's kind would be made now.
func (w *worker) canProve(r *role) error { return cmp.Or(w.prover.err(), r.key.err()) }

func (w *worker) watchProver(ctx context.Context) {
	for {
		check, cancel := context.WithTimeout(ctx, w.timing.check)
		err := w.Prover.Ready(check)
		cancel()
		if ctx.Err() != nil {
			return
		}
		if changed := w.prover.set(err); changed && err != nil {
			w.Log.Error("cannot prove, so Lotus is told to use others", "error", err)
		} else if changed {
			w.Log.Info("the prover is ready")
		}
		wait.Sleep(ctx, w.timing.poll)
	}
}

// watchKey loads a role's key at the start, after an outage, and after each failure. The pause before
// that grows until a proof succeeds, so that a fault which loading does not show still leaves
// most of the work to others.
func (w *worker) watchKey(ctx context.Context, r *role, firstTried func()) {
	for ; ctx.Err() == nil; wait.Sleep(ctx, w.timing.poll) {
		if w.prover.err() != nil {
			r.key.set(errStarting) // the next prover may have other keys
			continue
		} else if r.key.err() == nil {
			continue
		}
		if failures := r.failures.Load(); failures > 0 {
			wait.Sleep(ctx, w.timing.poll<<min(failures, 6))
		}
		_, err := w.Prover.Preload(ctx, r.kind, w.sectorSize)
		if err != nil {
			r.failures.Add(1)
		}
		if r.key.set(err) && err != nil && ctx.Err() == nil {
			w.Log.Error("not taking this task until its key loads", "task", r.name, "error", err)
		}
		firstTried()
	}
}

// attempt calls prove, again and again while the prover is only busy. A failure that is not
// the input's withdraws the role.
func (w *worker) attempt(ctx context.Context, r *role, prove func() error) error {
	err := prove()
	for errors.Is(err, engine.ErrOverloaded) && wait.Sleep(ctx, w.timing.poll) {
		err = prove()
	}
	switch {
	case err == nil:
		r.failures.Store(0)
	case ctx.Err() == nil && !errors.Is(err, engine.ErrBadInput) && w.prover.err() == nil:
		if r.key.err() == nil {
			r.failures.Add(1)
		}
		r.key.set(err)
	}
	return err
}

// untilOutage returns a context that ends once the prover has been out for the given time.
func (w *worker) untilOutage(ctx context.Context, outage time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ; ctx.Err() == nil; wait.Sleep(ctx, w.timing.poll/4) {
			if err := w.prover.failedFor(outage); err != nil {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
