package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/link"
)

// answerTime is how long a question about the state waits for the prover.
const answerTime = time.Second

// A Status describes the provers so far.
type Status struct {
	Version string // of the last one that took jobs
	PID     int    // of the one that takes jobs, or zero
	Ready   bool   // one has been
	// Down says that none takes jobs, and that this is more than the gap of a restart.
	Down bool
	// Restarts counts those that ended unasked.
	Restarts    uint64
	LastRestart time.Time
	LastReason  string
	// FailedPreloads lists the circuits of srs.preload that the present one could not prove.
	FailedPreloads []string
}

// State returns the status without asking the prover.
func (s *Supervisor) State() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state()
}

func (s *Supervisor) state() Status {
	status := s.history.Status
	if status.FailedPreloads = slices.Clone(status.FailedPreloads); s.serving != nil {
		status.PID = s.serving.pid
	}
	status.Down = s.serving == nil && (s.failing != nil || time.Since(s.vacantSince) >= s.opts.Limits.Outage)
	return status
}

// Status also returns the prover's report, or its last one if it does not answer. The totals are
// those of all provers. While there is none, the cards are the last one's, all out of service
// if the daemon is down.
func (s *Supervisor) Status(ctx context.Context) (Status, link.Report) {
	s.ask(ctx, func(ctx context.Context, w *worker) { _ = w.refresh(ctx) })
	s.mu.Lock()
	defer s.mu.Unlock()
	status, report := s.state(), s.lastSeen
	if s.serving != nil {
		report = *s.serving.report.Load()
		report.Totals = report.Totals.Plus(s.lastSeen.Totals)
	}
	report.Cards = slices.Clone(report.Cards)
	for i := 0; s.serving == nil && i < len(report.Cards); i++ {
		card := &report.Cards[i]
		card.CurrentJob, card.Held, card.Sensors = "", 0, map[string]float64{}
		if status.Down && card.InService {
			card.InService, card.Fault = false, "there is no prover"
		}
	}
	return status, report
}

// Ask calls question with the prover that takes jobs, if there is one. Its context ends soon.
func (s *Supervisor) Ask(ctx context.Context, question func(context.Context, link.Prover)) {
	s.ask(ctx, func(ctx context.Context, w *worker) { question(ctx, w) })
}

func (s *Supervisor) ask(ctx context.Context, question func(context.Context, *worker)) {
	s.mu.Lock()
	w := s.serving
	s.mu.Unlock()
	if w != nil {
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		question(ctx, w)
	}
}

// AwaitOutage returns when the daemon is down, or the job of that id is stranded. A job with a time to
// be late at cannot wait to see whether a gap is short, or whether a card hangs: it returns whenever
// there is no prover, and from that time on.
func (s *Supervisor) AwaitOutage(ctx context.Context, job string, late time.Time) error {
	stranded := func(t *ticket) bool { return t.job == job && s.isStranded(t) }
	for ctx.Err() == nil {
		// No change marks the moment at which a gap becomes an outage, or a job late.
		brief, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		err := s.await(brief, func() bool {
			return s.state().Down || slices.ContainsFunc(s.tickets, stranded) || !late.IsZero() && (s.serving == nil || time.Now().After(late))
		})
		if cancel(); err == nil {
			return nil
		}
	}
	return ctx.Err()
}
