package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/link"
)

// A job is stranded if it fits no card that is left, while a larger one is out of service. Only a new
// prover can open that card again, at a cost to the other cards. So the first try may interrupt seal
// proofs, if a PoSt cannot wait for them. Later tries interrupt nothing, and come at growing pauses,
// since a card that hangs delays each start.

const (
	// longestReopenPause is one WindowPoSt deadline.
	longestReopenPause = 30 * time.Minute
	// After forgetReopenAfter without a try, a card's failure counts as a new one.
	forgetReopenAfter = 24 * time.Hour
)

var errReopen = errors.New("a job fits no card that is left, so all cards are opened again")

// A reopening is the decision to replace a worker for a stranded job. The supervisor's mutex guards it.
type reopening struct {
	first bool // since such a job was last proved
	hurry bool // seal proofs are not waited for
	due   bool // the pause is over, and the worker gets no new seal jobs
}

// isStranding reports whether a call that failed with err may succeed with another prover.
func (s *Supervisor) isStranding(err error) bool {
	failure, ok := errors.AsType[*link.Failure](err)
	return ok && failure.NeedsCard && s.opts.Restart
}

// reopen has a worker replaced in due course, and reports whether that is the first try. It needs the mutex.
func (s *Supervisor) reopen(w *worker, cause error, urgent bool) (first bool) {
	if w.reopening == nil {
		if time.Since(s.reopened) > forgetReopenAfter {
			s.reopenPause = 0
		}
		w.reopening = &reopening{first: s.reopenPause == 0}
		pause := max(time.Until(s.reopened.Add(s.reopenPause)), 0)
		s.opts.Log.Error(errReopen.Error(), "after", pause.Round(time.Second), "error", cause)
		go s.endWhenFree(w, pause, fmt.Errorf("%w: %s", errReopen, cause.Error()))
	}
	r := w.reopening
	r.hurry = r.hurry || r.first && urgent
	return r.first
}

func (s *Supervisor) endWhenFree(w *worker, pause time.Duration, cause error) {
	if wait(w.alive.Done(), pause) {
		return
	}
	s.change(func() { w.reopening.due = true })
	_ = s.await(w.alive, func() bool { // fails only if it has ended anyway
		hurry := w.reopening.hurry
		if slices.ContainsFunc(s.tickets, func(t *ticket) bool { return t.with == w && (t.isPoSt() || !hurry) }) || !hurry && w.calls > 0 {
			return false
		}
		s.reopened, s.reopenPause = time.Now(), min(max(2*s.reopenPause, s.opts.Limits.Reopen), longestReopenPause)
		w.end(cause)
		return true
	})
}

// isStranded reports whether a ticket waits for the present worker's successor. It needs the mutex.
func (s *Supervisor) isStranded(t *ticket) bool {
	return t.strandedBy != nil && t.strandedBy == s.serving
}
