package supervisor

import (
	"errors"
	"fmt"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/link"
)

// preloadDeaths is how many provers may end in one warm-up proof before it is skipped.
const preloadDeaths = 3

// bringUp takes a worker as far as it gets. WinningPoSts go to it once it has a card, and the
// other jobs once it has made one: so no large key is loaded ahead of theirs.
func (s *Supervisor) bringUp(w *worker) {
	s.mu.Lock()
	plan, setup, leftOut := w.plan, s.setupFor(w.release), s.leftOut
	s.mu.Unlock()
	if plan == nil {
		configured, ok := s.configure(w, setup)
		if plan = &configured; !ok {
			return
		}
	}
	overdue := time.AfterFunc(s.opts.Limits.Open, func() { w.end(fmt.Errorf("it had not tested its cards after %v", s.opts.Limits.Open)) })
	defer overdue.Stop()
	if !w.open(leftOut) {
		return
	}
	overdue.Stop()
	s.changeIfAlive(w, func() { s.serving, s.failing, s.Version, s.FailedPreloads = w, nil, plan.Version, nil })
	for _, preload := range plan.Preloads {
		s.changeIfAlive(w, func() { w.takesAll = !preload.First })
		s.preload(w, preload)
	}
	s.changeIfAlive(w, func() {
		if w.onTrial {
			_ = s.release.Program.Close()
			s.reopenPause, s.cards = 0, nil // the operator may have mended a card, or removed it
		}
		s.release, s.Ready, w.takesAll, w.onTrial = w.release, true, true, false
		s.release.KeyDir = plan.KeyDir
		s.opts.Log.Info("ready", "version", plan.Version, "pid", w.pid, "keys", plan.KeyDir)
		close(w.ready)
		s.settle()
	})
}

// configure is worker.configure with limits. Only the key folder can make that slow.
func (s *Supervisor) configure(w *worker, setup link.Setup) (plan link.Plan, ok bool) {
	stalled := fmt.Errorf("%w %s; see to its disk or mount", errNoPlan, w.release.KeyDir)
	defer time.AfterFunc(s.opts.Limits.Open, func() { w.end(stalled) }).Stop()
	defer time.AfterFunc(s.opts.Limits.Outage, func() {
		s.changeIfAlive(w, func() {
			if s.serving == w {
				return
			}
			s.failing = stalled
			s.opts.Log.Warn("the prover cannot start yet", "pid", w.pid, "reason", stalled)
			if s.opts.Persist {
				s.settle()
			}
		})
	}).Stop()
	return w.configure(setup)
}

func (s *Supervisor) changeIfAlive(w *worker, apply func()) {
	s.change(func() {
		if w.alive.Err() == nil {
			apply()
		}
	})
}

// setupFor needs the mutex.
func (s *Supervisor) setupFor(release Release) link.Setup {
	setup := release.Setup
	setup.Protocol, setup.Loaded, setup.Cards = link.Protocol, s.loaded, s.cards
	return setup
}

// preload ends the worker for a failure only where that is of use to someone: at the start, and
// in a reload. Later, one bad key must not stop the proofs that do not need it.
func (s *Supervisor) preload(w *worker, preload link.Preload) {
	var err error
	var strict bool
	s.change(func() {
		if deaths := s.diedIn[preload.Circuit]; deaths >= preloadDeaths && !w.onTrial {
			err = &link.Failure{Text: fmt.Sprintf("%d provers ended in its warm-up proof", deaths)}
		} else {
			w.preloading = preload.Circuit
		}
		strict = w.onTrial || s.isFirstTry()
	})
	if err == nil {
		_, err = w.Preload(w.alive, preload.Circuit)
	}
	switch {
	case errors.Is(err, link.ErrBroken), err != nil && strict && !preload.Optional:
		w.end(fmt.Errorf("preloading %s: %w", preload.Circuit, err))
	case err != nil && preload.Optional:
		s.opts.Log.Warn("a PoSt key in the folder cannot be used", "circuit", preload.Circuit, "error", err)
	case err != nil:
		s.opts.Log.Error("a preload failed; proving goes on without it", "circuit", preload.Circuit, "error", err)
	}
	s.changeIfAlive(w, func() {
		if w.preloading = ""; err == nil {
			delete(s.diedIn, preload.Circuit)
		} else if !preload.Optional {
			s.FailedPreloads = append(s.FailedPreloads, preload.Circuit)
		}
	})
}

// isFirstTry reports whether a prover's failure is a mistake in the setup. It needs the mutex.
func (s *Supervisor) isFirstTry() bool { return !s.Ready && !s.opts.Persist }
