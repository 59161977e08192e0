package daemon

import (
	"errors"
	"log/slog"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/promtext"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/fil"
)

// Every call that ends without a proof comes to one of ended, callerLeft and unserved. A forwarded
// call that is refused or cancelled is only logged: its job goes on in the daemon that sent it,
// which counts the end.

func (s *service) jobLog(job *jobs.Job) *slog.Logger {
	log := s.log.With("job", job.ID, "request", job.RequestID, "kind", promtext.QueueName(job.Kind))
	if job.Sectors != "" {
		log = log.With("sectors", job.Sectors)
	}
	if job.Forwarded {
		log = log.With("forwarded", true)
	}
	return log
}

func (s *service) ended(job *jobs.Job, result jobs.Result) {
	log := s.jobLog(job).With("total", result.Total.Round(time.Millisecond))
	switch {
	case result.Outcome == jobs.Completed && result.ByFallback:
		log.Info("proof verified", "by", "the fallback")
	case result.Outcome == jobs.Completed:
		log.Info("proof verified")
	case result.Outcome == jobs.Failed:
		s.failures.add(job, result.Err)
		s.metrics.badSectors.Add(float64(countBadSectors(job, result.Err)))
		log.Error("job failed", "cause", cuzk.Cause(result.Err), "error", result.Err)
	case job.Forwarded:
		log.Info("job cancelled", "reason", result.Err)
		return
	default:
		log.Warn("job cancelled", "reason", result.Err)
	}
	s.metrics.countEnd(job.Kind, result)
}

// callerLeft is for a call that ends while its job goes on for another.
func (s *service) callerLeft(job *jobs.Job) {
	s.jobLog(job).Warn("a caller left before the job was done")
	if !job.Forwarded {
		s.metrics.countEnd(job.Kind, jobs.Result{Outcome: jobs.Cancelled})
	}
}

// unserved is for a call that never had a job.
func (s *service) unserved(call intake.Call, reason error) {
	log, message := s.log.With("peer", call.Peer, "request", call.RequestID[:min(len(call.RequestID), intake.MaxRequestID)]), "request refused"
	if call.Kind != fil.Kind(0) {
		log = log.With("kind", promtext.QueueName(call.Kind))
	}
	if errors.Is(reason, intake.ErrDropped) {
		message = "upload dropped"
		s.metrics.countDroppedUpload()
	}
	if call.Forwarded {
		log = log.With("forwarded", true)
	} else {
		s.metrics.countRefusal(jobs.ClassOf(call.Kind))
	}
	log.Warn(message, "reason", reason)
}
