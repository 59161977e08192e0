// Package supervisor keeps a prover running, and sees each job through to its end however many
// provers that takes.
//
// One prover at a time has the cards and its share of the memory budget. The next opens them
// only when that one's process has gone.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
)

const (
	// exitTime is what an ended prover gets to free its cards and memory. One that a hung
	// driver holds must not keep the next from the other cards.
	exitTime = 15 * time.Second
	// The pause before a restart is firstPause. It doubles up to longestPause while provers
	// end before they take jobs.
	firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
)

// Reasons for which the supervisor ends a sound prover.
var (
	errReplaced = errors.New("it was replaced")
	// ErrStopping means that the daemon is.
	ErrStopping = errors.New("the daemon is stopping")
)

// errNoPlan is no mistake in the setup: a mount may come back.
var errNoPlan = errors.New("it has had no answer from the key folder")

// Limits are the times after which a prover is given up.
type Limits struct {
	// Frozen is for one that answers nothing.
	Frozen time.Duration
	// Open is for the first look at the key folder, and then for testing the cards. Check is for a
	// reload's hashing of the keys and Ready for its warm-up proofs, both of which may read a slow disk.
	Open, Check, Ready time.Duration
	// Outage is how long there may be none before the daemon counts as down.
	Outage time.Duration
	// Overdue is how long a WindowPoSt may take before its prover is not relied on: that answers
	// all questions while a key's disk hangs.
	Overdue time.Duration
	// Reopen is the first pause between tries of a card that a job needs.
	Reopen time.Duration
}

// UsualLimits leave a WinningPoSt time for a restart within its 25 s, even after a freeze.
func UsualLimits() Limits {
	return Limits{
		Frozen: 10 * time.Second, Open: 10 * time.Minute, Check: time.Hour, Ready: 20 * time.Minute,
		Outage: 5 * time.Second, Overdue: 5 * time.Minute, Reopen: 30 * time.Second,
	}
}

// A Release is a binary and its settings.
type Release struct {
	Program Program
	Setup   link.Setup
	KeyDir  string // for messages
}

// Options configure a Supervisor.
type Options struct {
	Log    *slog.Logger
	Limits Limits
	// Restart says that another prover can do better than one that has ended. It is false
	// within one process, whose CUDA context they would share.
	Restart bool
	// Persist keeps trying even if the first prover never becomes ready. Otherwise that is a
	// mistake in the setup, which ends Run.
	Persist bool
}

// A Supervisor is safe for concurrent use.
type Supervisor struct {
	opts       Options
	candidates chan *candidate
	settled    chan struct{}
	settle     func()

	mu      sync.Mutex
	changed chan struct{} // closed and replaced by each change
	release Release       // the last one that has been ready, or the first
	serving *worker       // nil while none takes jobs
	tickets []*ticket     // in the order of their turns
	proofs  [jobs.Classes]uint64
	history
}

// history is what outlives a prover.
type history struct {
	Status
	vacantSince time.Time // when serving became nil
	// failing is why no prover is to be expected soon: the last lost its cards or never had any, or
	// the next waits for the key folder.
	failing  error
	leftOut  link.LeftOut
	cards    []int64        // see link.Setup
	loaded   []string       // circuits
	diedIn   map[string]int // provers that ended in each circuit's warm-up proof
	lastSeen link.Report    // the cards of the last prover, and the totals of all that have ended

	// reopened is when the cards were last opened again for a stranded job. reopenPause is zero
	// if that helped.
	reopened    time.Time
	reopenPause time.Duration
}

// New returns a supervisor that has no prover until Run.
func New(release Release, opts Options) *Supervisor {
	s := &Supervisor{opts: opts, release: release, candidates: make(chan *candidate), settled: make(chan struct{}), changed: make(chan struct{})}
	s.settle = sync.OnceFunc(func() { close(s.settled) })
	s.vacantSince, s.diedIn = time.Now(), map[string]int{}
	return s
}

// Settled is closed when a prover is ready or, with Options.Persist, when the first has failed.
func (s *Supervisor) Settled() <-chan struct{} { return s.settled }

// change applies a change under the mutex, and wakes all who await one.
func (s *Supervisor) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await returns when done, which is called under the mutex, is true.
func (s *Supervisor) await(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		ok, changed := ctx.Err() == nil && done(), s.changed
		s.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Run starts provers until ctx ends, and returns when the last has gone. Its error is the end of
// a prover that gets no successor.
func (s *Supervisor) Run(ctx context.Context) error {
	defer s.change(func() { _ = s.release.Program.Close() })
	var next *worker
	for pause := time.Duration(0); ctx.Err() == nil; {
		w := next
		if w == nil {
			w = spawn(s.currentRelease(), s.opts.Limits)
		}
		go s.bringUp(w)
		next = s.attend(ctx, w)
		served := s.vacate(w)
		if !wait(w.exited, exitTime) {
			s.opts.Log.Error("the prover's process does not end, and may still hold a card; look for the driver's messages in dmesg", "pid", w.pid)
		}
		if err := s.retire(w, served); err != nil {
			return err
		}
		if served {
			pause = 0
		}
		if next == nil {
			pause = min(max(2*pause, firstPause), longestPause)
			select {
			case c := <-s.candidates:
				next = c.worker
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	}
	return nil
}

func (s *Supervisor) currentRelease() Release {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.release
}

// attend returns when a worker has ended, with its successor if a reload has brought one.
func (s *Supervisor) attend(ctx context.Context, w *worker) (next *worker) {
	defer context.AfterFunc(ctx, func() { w.end(ErrStopping) })()
	for {
		select {
		case <-w.alive.Done():
			return nil
		case c := <-s.candidates:
			s.finishPoSts(w, c)
			if c.alive.Err() == nil {
				w.end(errReplaced)
				return c.worker
			}
		}
	}
}

// vacate stops jobs from going to a worker that has ended, and reports whether they did.
func (s *Supervisor) vacate(w *worker) (served bool) {
	s.change(func() {
		if served = s.serving == w; served {
			s.serving, s.vacantSince = nil, time.Now()
		}
	})
	return served
}

// retire draws the consequences of a worker's end. An error means that no other follows.
func (s *Supervisor) retire(w *worker, served bool) (err error) {
	defer close(w.retired)
	cause, report := w.reason(), w.report.Load()
	_, declared := errors.AsType[*link.Failure](cause)
	s.change(func() {
		newCulprit := len(report.LeftOut) > len(s.leftOut)
		s.remember(w, report)
		asked := errors.Is(cause, errReplaced) || errors.Is(cause, ErrStopping) || w.onTrial
		reopen := errors.Is(cause, errReopen)
		if s.recall(w, cause, !asked && !reopen); reopen {
			s.leftOut = nil
		}
		if asked {
			return
		}
		if !s.opts.Restart || s.isFirstTry() && (declared || !served) && !newCulprit && !errors.Is(cause, errNoPlan) {
			err = cause
			return
		}
		if s.failing = nil; !served || report.Fault != nil {
			s.failing = cause
		}
		s.Restarts, s.LastRestart, s.LastReason = s.Restarts+1, time.Now(), cause.Error()
		s.opts.Log.Error("the prover ended; starting another", "pid", w.pid, "reason", cause, "jobs", len(s.tickets))
		if s.opts.Persist {
			s.settle()
		}
	})
	return err
}

// remember needs the mutex.
func (s *Supervisor) remember(w *worker, report *link.Report) {
	s.lastSeen.Totals = s.lastSeen.Totals.Plus(report.Totals)
	if w.onTrial { // whose faults may be its own
		return
	}
	if len(report.Cards) > 0 || report.Fault != nil {
		s.leftOut = report.LeftOut
	}
	if len(report.Cards) > 0 {
		s.lastSeen.Cards = report.Cards
	}
	if len(report.Cards) >= len(s.cards) {
		s.cards = nil
		for _, card := range report.Cards {
			s.cards = append(s.cards, card.Total)
		}
	}
	if w.takesAll && report.Fault == nil {
		s.loaded = circuitsOf(report)
	}
}

func circuitsOf(report *link.Report) (ids []string) {
	for _, key := range report.Keys {
		ids = append(ids, key.CircuitID)
	}
	return ids
}
