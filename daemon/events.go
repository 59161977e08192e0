package daemon

import (
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

// displayName is how the engine's log and the timeline name a job.
func displayName(job *jobs.Job) string {
	if job.RequestID == "" {
		return job.ID
	}
	return job.ID + "_" + job.RequestID
}

// observe takes every event of the engine. It never blocks, so the engine has no cause to
// drop one.
func (s *service) observe(event engine.Event) {
	s.timeline.Observe(event)
	if job, ok := event.Tag.(*jobs.Job); ok && event.Kind == engine.ComputeStart { // a warm-up proof has no tag
		job.MarkStarted()
	}
	label, took := endedInterval(event)
	if label == "" {
		return
	}
	if key, ok := event.KeyTag.(filecoin.KeyTag); ok {
		s.metrics.observeStage(key.Kind, label, took)
	}
}

// endedInterval returns the interval that an event ends, if any, as its "stage" label
// in kiln_stage_duration_seconds, and its length.
func endedInterval(event engine.Event) (string, time.Duration) {
	switch event.Kind {
	case engine.KeyLoadEnd:
		return "key_load", event.Elapsed
	case engine.SynthEnd:
		return "synthesis", event.Elapsed
	case engine.Pickup:
		return "queue", event.Elapsed
	case engine.WaitEnd:
		return "wait", event.Elapsed
	case engine.ComputeEnd:
		return "compute", event.Elapsed
	case engine.VerifyEnd:
		return "verify", event.Elapsed
	case engine.DeviceSpan:
		if event.Span.Kind == engine.UploadSpan {
			return "upload", event.Span.End.Sub(event.Span.Start)
		}
	default:
	}
	return "", 0
}
