package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
)

// Nothing tells which of its jobs, if any, made a prover end. So a job that has seen
// suspectAfter provers end is a suspect, and gets the next ones to itself. If convictAfter of those
// end too, it fails.
const suspectAfter, convictAfter = 2, 3

// A ticket is a job's place in the line. The supervisor's mutex guards it.
type ticket struct {
	job         string
	class       jobs.Class
	with        *worker // nil while it waits
	strandedBy  *worker // the last that had no card for it
	deaths      int
	deathsAlone int    // those of them that count towards convictAfter
	proofs      uint64 // of its class, at its last death
	verdict     error
}

func (t *ticket) isSuspect() bool { return t.deaths >= suspectAfter }
func (t *ticket) isPoSt() bool    { return t.class != jobs.Sealing }

// Prove gives a job to each prover in turn until one answers. request opens the job's request.
// started is told when a card begins the job, and when that work is lost. A stranded job that is not
// patient waits only for the first try of the card.
func (s *Supervisor) Prove(ctx context.Context, job link.Job, patient bool, request func() io.Reader, started func(bool)) (jobs.Output, error) {
	t := &ticket{job: job.ID, class: jobs.ClassOf(job.Kind)}
	s.change(func() { s.tickets = append(s.tickets, t) })
	defer s.change(func() { s.tickets = slices.DeleteFunc(s.tickets, func(u *ticket) bool { return u == t }) })
	for {
		w, err := s.turn(ctx, t)
		if err != nil {
			return jobs.Output{}, err
		}
		output, err := w.Prove(ctx, job, request(), func() { started(true) })
		if err == nil {
			s.change(func() {
				if s.proofs[t.class]++; t.strandedBy != nil {
					s.reopenPause = 0
				}
			})
			return output, nil
		}
		if err = s.judge(ctx, w, err); s.isStranding(err) {
			s.change(func() {
				if t.with, t.strandedBy = nil, w; s.reopen(w, err, t.isPoSt()) || patient {
					err = nil
				}
			})
		}
		if err != nil {
			return output, err
		}
		started(false)
	}
}

// turn waits until a job may go to a worker, or has been convicted.
func (s *Supervisor) turn(ctx context.Context, t *ticket) (w *worker, verdict error) {
	err := s.await(ctx, func() bool {
		if t.verdict == nil && s.serving != nil && s.serving.alive.Err() == nil && s.mayStart(t) {
			t.with = s.serving
		}
		w, verdict = t.with, t.verdict
		return w != nil || verdict != nil
	})
	return w, cmp.Or(err, verdict)
}

// mayStart keeps suspects apart from the other jobs. None waits for a less urgent one, so a
// suspect is alone only while nothing more urgent comes. It needs the mutex, and a worker.
func (s *Supervisor) mayStart(t *ticket) bool {
	leaving := s.serving.reopening != nil && s.serving.reopening.due
	if t.class != jobs.WinningPoSt && !s.serving.takesAll || s.isStranded(t) || leaving && !t.isPoSt() {
		return false
	}
	ahead := true
	for _, other := range s.tickets {
		switch {
		case other == t:
			ahead = false
		case !t.isSuspect() && !other.isSuspect(), s.isStranded(other):
		case other.class > t.class, other.class == t.class && (ahead || other.with != nil):
			return false
		}
	}
	return true
}

// judge returns the error with which a failed call ends, or nil if it is to be made again of the
// next prover. A prover on trial is believed only once it is ready.
func (s *Supervisor) judge(ctx context.Context, w *worker, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var believed <-chan struct{}
	if errors.Is(err, link.ErrBroken) {
		w.end(err)
	} else if believed = w.ready; !s.isOnTrial(w) {
		return err
	}
	select {
	case <-believed:
		return err
	case <-w.retired:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Supervisor) isOnTrial(w *worker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.onTrial
}

// recall puts the jobs of a worker that has ended at the end of the line. If it died, they
// share the blame with its warm-up proof. It needs the mutex.
func (s *Supervisor) recall(w *worker, cause error, died bool) {
	if died && w.preloading != "" {
		s.diedIn[w.preloading]++
	}
	var recalled []*ticket
	s.tickets = slices.DeleteFunc(s.tickets, func(t *ticket) bool {
		if t.with == w {
			recalled = append(recalled, t)
		}
		return t.with == w
	})
	s.tickets = append(s.tickets, recalled...)
	for _, t := range recalled {
		if t.with = nil; !died {
			continue
		}
		// A card's failure is held against a job only if jobs like it have been proved since
		// the last one, which shows that the card is not simply bad.
		excused := w.report.Load().Fault != nil && t.proofs == s.proofs[t.class]
		if t.isSuspect() && len(recalled) == 1 && w.preloading == "" && w.calls == 0 && !excused {
			t.deathsAlone++
		}
		t.deaths, t.proofs = t.deaths+1, s.proofs[t.class]
		if t.deathsAlone == convictAfter {
			t.verdict = fmt.Errorf("%w: %d ended while they had it, %d of them with no other job; the last: %s", cuzk.ErrKillsProver, t.deaths, t.deathsAlone, cause.Error())
			s.leftOut, s.diedIn = nil, map[string]int{} // which it may have brought on
		}
	}
}

// Call makes a call that is no job of each prover in turn, until one answers. It gives up after
// as many deaths as a job would, or when a prover cannot start. As a suspect it waits for the PoSts.
// If stranded, it waits only for the first try of the card.
func (s *Supervisor) Call(ctx context.Context, call func(link.Prover) error) error {
	var strandedBy *worker
	isLivePoSt := func(t *ticket) bool { return t.isPoSt() && !s.isStranded(t) }
	for deaths := 1; ; deaths++ {
		var w *worker
		var failing error
		if err := s.await(ctx, func() bool {
			if w, failing = s.serving, s.failing; w == nil {
				return failing != nil
			}
			if !w.takesAll || w == strandedBy || deaths > suspectAfter && slices.ContainsFunc(s.tickets, isLivePoSt) {
				return false
			}
			w.calls++
			return true
		}); err != nil {
			return err
		}
		if w == nil {
			return fmt.Errorf("%w: there is no prover: %s", engine.ErrNoDevice, failing.Error())
		}
		err := call(w)
		again := false
		if err != nil {
			err = s.judge(ctx, w, err)
			again = err == nil
		}
		s.change(func() {
			if w.calls--; s.isStranding(err) && s.reopen(w, err, true) {
				strandedBy, again = w, true
				deaths--
			}
		})
		if !again {
			return err
		}
		if deaths == suspectAfter+convictAfter {
			return fmt.Errorf("%w: %d ended during the call; the last: %s", cuzk.ErrKillsProver, deaths, w.reason().Error())
		}
	}
}
