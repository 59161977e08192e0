package child

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kilnzk/kiln/daemon/internal/promtext"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

// stageTimes are the prover's own metrics. They start afresh with each prover.
type stageTimes struct {
	registry *prometheus.Registry
	seconds  *prometheus.HistogramVec
}

func newStageTimes() stageTimes {
	s := stageTimes{prometheus.NewRegistry(), prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "kiln_stage_duration_seconds", Help: "Time that a partition spent in a stage.", Buckets: promtext.Buckets(),
	}, []string{"proof_kind", "stage"})}
	s.registry.MustRegister(s.seconds)
	return s
}

func (p *prover) Metrics(context.Context) (string, error) { return promtext.Write(p.stages.registry) }

// observe takes every event of the engine. It never blocks, so the engine has no cause to
// drop one.
func (p *prover) observe(event engine.Event) {
	p.timeline.Observe(event)
	if job, ok := event.Tag.(*Job); ok && event.Kind == engine.ComputeStart { // a warm-up proof has no tag
		job.started()
	}
	label, took := endedInterval(event)
	if key, ok := event.KeyTag.(filecoin.KeyTag); ok && label != "" {
		p.stages.seconds.WithLabelValues(promtext.KindLabel(key.Kind), label).Observe(took.Seconds())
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
