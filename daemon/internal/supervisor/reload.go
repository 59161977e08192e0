package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
)

// A candidate is a configured worker that waits for the cards.
type candidate struct {
	*worker
	patience time.Duration // with the PoSts that the present one is proving
}

// Reload replaces the prover with one of another release, whose Program it takes over. The new
// prover first reads its settings and checks its keys beside the old one, and vet may then refuse
// its plan. If it does not become ready, or ctx ends first, the old release goes on. Reload
// must not be called twice at once.
func (s *Supervisor) Reload(ctx context.Context, release Release, vet func(link.Plan) error) (plan link.Plan, err error) {
	defer func() {
		if err != nil {
			_ = release.Program.Close()
		}
	}()
	_, report := s.Status(ctx)
	s.mu.Lock()
	setup := s.setupFor(release)
	if setup.Replacing, setup.Cards = true, nil; s.serving != nil {
		setup.Loaded = circuitsOf(&report)
	}
	s.mu.Unlock()

	w := spawn(release, s.opts.Limits)
	w.onTrial = true
	abandon := func(reason error) {
		s.change(func() {
			if w.onTrial {
				w.end(reason)
			}
		})
	}
	defer context.AfterFunc(ctx, func() { abandon(fmt.Errorf("the reload was interrupted: %w", context.Cause(ctx))) })()
	overdue := time.AfterFunc(s.opts.Limits.Check, func() {
		abandon(fmt.Errorf("it had not checked its keys after %v; see to their disk or mount", s.opts.Limits.Check))
	})
	plan, ok := w.configure(setup)
	if overdue.Stop(); ok {
		if err := vet(plan); err != nil {
			w.end(err)
		}
	}
	if w.plan = new(plan); w.alive.Err() == nil {
		select {
		case s.candidates <- &candidate{w, plan.Settings.DrainTimeout}:
		case <-w.alive.Done():
		}
	}
	limit := plan.Settings.DrainTimeout + s.opts.Limits.Ready
	defer time.AfterFunc(limit, func() { abandon(fmt.Errorf("it was not ready after %v", limit)) }).Stop()
	select {
	case <-w.ready:
	case <-w.alive.Done():
	}
	if s.isOnTrial(w) {
		return plan, fmt.Errorf("the new prover: %w", w.reason())
	}
	return plan, nil
}

// finishPoSts waits for the PoSts that a worker has now, which would otherwise start again. It
// takes new jobs meanwhile. Seal proofs have no deadline to speak of, and are not waited for.
func (s *Supervisor) finishPoSts(w *worker, c *candidate) {
	ctx, cancel := context.WithTimeout(w.alive, c.patience)
	defer cancel()
	defer context.AfterFunc(c.alive, cancel)()
	s.mu.Lock()
	posts := slices.DeleteFunc(slices.Clone(s.tickets), func(t *ticket) bool { return t.with != w || t.class == jobs.Sealing })
	s.mu.Unlock()
	s.opts.Log.Info("the new prover takes over when the running PoSts are done", "pid", c.pid, "posts", len(posts))
	_ = s.await(ctx, func() bool {
		return !slices.ContainsFunc(posts, func(t *ticket) bool { return slices.Contains(s.tickets, t) && !s.isStranded(t) })
	})
}
