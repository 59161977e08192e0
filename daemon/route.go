package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/fallback"
	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// forwardPause lies between a job's tries at the fallback. It doubles up to longestForwardPause
// while the job fails there.
const forwardPause, longestForwardPause = 250 * time.Millisecond, time.Minute

// rescuePauses of forwardPause cover a change of the fallback's prover.
const rescuePauses = 20

// An errand is a job on its way to a prover.
type errand struct {
	job     *jobs.Job
	order   link.Job
	request *intake.Request
}

type answer struct {
	jobs.Output
	err error
}

// route gets a job its proof. The job always waits for this host's prover, and goes to the
// fallback as well while there is none. The first proof wins, so a fallback that is slow or
// frozen costs no time.
func (s *service) route(ctx context.Context, job *jobs.Job, req *intake.Request, due time.Time) (jobs.Output, error) {
	e := errand{
		job:     job,
		order:   link.Job{ID: job.ID, RequestID: job.RequestID, Kind: job.Kind, Size: req.Open().Size(), Submitted: job.Submitted, Due: due},
		request: req,
	}
	race, finish := context.WithCancel(ctx)
	defer finish()
	here, elsewhere := make(chan answer, 1), make(chan answer, 1)
	// kiln's own clients leave a daemon that is down, so that Lotus asks its next worker. They cannot
	// tell that a PoSt waits for one card.
	patient := !req.Exact || !job.Kind.IsPoSt()
	go func() {
		output, err := s.provers.Prove(race, e.order, patient, func() io.Reader { return req.Open() }, job.SetStarted)
		here <- answer{output, err}
	}()
	go func() {
		if a, ok := s.cover(race, e); ok {
			elsewhere <- a
		}
	}()
	select {
	case a := <-elsewhere:
		return a.Output, a.err
	case a := <-here:
		if finish(); a.err != nil && ctx.Err() == nil {
			a = s.rescue(ctx, e, a.err)
		}
		return a.Output, a.err
	}
}

// cover sends a job to the fallback whenever this host may not prove it in time, and returns an answer
// that settles the job, if it gets one: a proof, or sectors that the operator must see to in time.
// A forwarded job goes back instead, so that it takes no room from this daemon's own.
func (s *service) cover(ctx context.Context, e errand) (a answer, settled bool) {
	for pause := forwardPause; s.awaitNeed(ctx, e.job) == nil; wait.Sleep(ctx, pause) {
		if e.job.Forwarded {
			return answer{err: jobs.ErrReturned}, true
		}
		peer := s.usableFallback()
		if peer == nil {
			pause = forwardPause
			continue
		}
		switch a = s.forward(ctx, e, peer); {
		case a.err == nil || countBadSectors(e.job, a.err) > 0:
			return a, true
		case errors.Is(a.err, engine.ErrBadInput) || errors.Is(a.err, cuzk.ErrKillsProver): // which this host is left to judge
			return answer{}, false
		case fallback.IsPassing(a.err):
			pause = forwardPause
		default:
			pause = min(2*pause, longestForwardPause)
		}
	}
	return answer{}, false
}

// awaitNeed returns when this host has no prover or card for a job, or its own PoSt is late.
func (s *service) awaitNeed(ctx context.Context, job *jobs.Job) error {
	switch {
	case job.Forwarded || !job.Kind.IsPoSt():
		return s.provers.AwaitOutage(ctx, job.ID, time.Time{})
	case job.Kind == fil.WinningPoSt:
		return s.provers.AwaitOutage(ctx, job.ID, job.Submitted.Add(s.host.limits.Outage))
	}
	inTime, cancel := context.WithDeadline(ctx, job.Submitted.Add(s.host.limits.Overdue))
	defer cancel()
	_ = s.provers.AwaitOutage(inTime, job.ID, time.Time{}) // fails only if inTime ends
	return ctx.Err()
}

// rescue offers the fallback a job that has failed here through no fault of its input, as for
// a lost key. It outlasts a reload at either end, but waits for no room that is refused. If that
// does not help, the error is this host's.
func (s *service) rescue(ctx context.Context, e errand, failure error) answer {
	if s.settings().fallback == nil || e.job.Forwarded || errors.Is(failure, engine.ErrBadInput) {
		return answer{err: failure}
	}
	s.jobLog(e.job).Warn("the job failed on this host", "cause", cuzk.Cause(failure), "error", failure)
	for pauses := 0; pauses < rescuePauses && ctx.Err() == nil; pauses++ {
		if peer := s.usableFallback(); peer != nil {
			if a := s.forward(ctx, e, peer); a.err == nil {
				return a
			} else if !fallback.IsPassing(a.err) || errors.Is(a.err, engine.ErrOverloaded) {
				break
			}
		}
		wait.Sleep(ctx, forwardPause)
	}
	return answer{err: failure}
}

func (s *service) forward(ctx context.Context, e errand, peer *fallback.Daemon) answer {
	log := s.jobLog(e.job).With("fallback", peer.Address.String())
	log.Info("job sent to the fallback")
	defer e.request.Away()()
	output, err := peer.Prove(ctx, e.order, e.request.Open())
	if err == nil && !output.PublishedKey && !s.settings().AllowUnpublished {
		output, err = jobs.Output{}, fmt.Errorf("%w: it proved with a key that Filecoin did not publish", engine.ErrBadKey)
	}
	if err != nil && ctx.Err() == nil {
		log.Warn("the fallback gave no proof", "error", err)
	}
	return answer{output, err}
}

// usableFallback returns nil unless there is one, and it can prove.
func (s *service) usableFallback() *fallback.Daemon {
	if peer := s.settings().fallback; peer != nil && peer.Fault() == nil {
		return peer
	}
	return nil
}
