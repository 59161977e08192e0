package daemon

import (
	"strings"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/probe"
)

// label is a job's name in the engine, and so in the timeline. It has the request
// id for people, after the id that makes it unique.
func label(job *jobs.Job) string {
	if job.RequestID == "" {
		return job.ID
	}
	return job.ID + "_" + job.RequestID
}

// jobID returns the id in a label, or all of a warm-up proof's.
func jobID(label string) string {
	id, _, _ := strings.Cut(label, "_")
	return id
}

// observe takes every event of the engine.
func (s *service) observe(event probe.Event) {
	s.timeline.Observe(event)
	if event.Kind == probe.SynthStart {
		if job := s.jobs.Find(jobID(event.Job)); job != nil { // a warm-up proof is no job
			job.MarkStarted()
		}
	}
	stage, took := endedStage(event)
	if stage == "" {
		return
	}
	if circuit, err := fil.ParseCircuit(event.Key); err == nil {
		s.metrics.observeStage(circuit.Kind, stage, took)
	}
}

// endedStage returns the stage that an event ends, if any, and its length.
func endedStage(event probe.Event) (string, time.Duration) {
	switch event.Kind {
	case probe.KeyLoadEnd:
		return "key_load", event.Elapsed
	case probe.SynthEnd:
		return "synthesis", event.Elapsed
	case probe.Pickup:
		return "queue", event.Elapsed
	case probe.WaitEnd:
		return "wait", event.Elapsed
	case probe.ComputeEnd:
		return "compute", event.Elapsed
	case probe.VerifyEnd:
		return "verify", event.Elapsed
	case probe.DeviceSpan:
		if event.Span.Kind == device.UploadSpan {
			return "upload", event.Span.End.Sub(event.Span.Start)
		}
	default:
	}
	return "", 0
}
