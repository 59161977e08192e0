// Package promtext holds what the front's metrics and the prover's have in common.
package promtext

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/kilnzk/kiln/internal/fil"
)

// Buckets returns those of a histogram of seconds: from 4 ms to 35 min.
func Buckets() []float64 { return prometheus.ExponentialBuckets(0.004, 2, 20) }

// QueueName returns cuzk's name for a kind.
func QueueName(kind fil.Kind) string {
	switch kind {
	case fil.PoRep:
		return "porep-c2"
	case fil.Snap:
		return "snap-update"
	default:
		return kind.String()
	}
}

// KindLabel returns cuzk's label for a kind.
func KindLabel(kind fil.Kind) string { return QueueLabel(QueueName(kind)) }

// QueueLabel is KindLabel for a QueueName.
func QueueLabel(name string) string { return strings.ReplaceAll(name, "-", "_") }

// Write returns metrics in Prometheus's text format.
func Write(metrics prometheus.Gatherer) (string, error) {
	families, err := metrics.Gather()
	var text strings.Builder
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(&text, families[i])
	}
	return text.String(), err
}
