package daemon

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// metrics holds the counters and histograms. The gauges are made from a snapshot at
// each scrape.
type metrics struct {
	registry      *prometheus.Registry
	durations     *prometheus.SummaryVec
	latencies     *prometheus.HistogramVec
	stages        *prometheus.HistogramVec
	failures      *prometheus.CounterVec
	refusals      *prometheus.CounterVec
	cancellations *prometheus.CounterVec
	unpublished   *prometheus.CounterVec

	mu     sync.Mutex
	counts counters
}

func newMetrics(snapshot func() snapshot) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(gauges(snapshot), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	buckets := prometheus.ExponentialBuckets(0.004, 2, 20) // 4 ms to 35 min
	m := &metrics{
		registry: registry,
		durations: with.NewSummaryVec(prometheus.SummaryOpts{
			Name: "cuzk_proof_duration_seconds", Help: "Time from a job's submission to its proof.",
		}, []string{"proof_kind"}),
		latencies: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kiln_job_duration_seconds", Help: "Time from a job's submission to its proof.", Buckets: buckets,
		}, []string{"proof_kind"}),
		stages: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kiln_stage_duration_seconds", Help: "Time that a partition spent in a stage.", Buckets: buckets,
		}, []string{"proof_kind", "stage"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_job_failures_total", Help: "Failed jobs, by cause.",
		}, []string{"cause"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_requests_refused_total", Help: "Requests that were answered RESOURCE_EXHAUSTED.",
		}, []string{"queue"}),
		cancellations: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_jobs_cancelled_by_kind_total", Help: "Jobs that were cancelled, by kind.",
		}, []string{"proof_kind"}),
		unpublished: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_unpublished_key_proofs_total", Help: "Proofs under a key that is not Filecoin's, which the network rejects.",
		}, []string{"proof_kind"}),
		counts: counters{CompletedByKind: map[string]uint64{}, FailedByKind: map[string]uint64{}},
	}
	m.startAtZero()
	return m
}

// startAtZero makes the series of jobs, or Prometheus's rate() would miss the first increase of each.
func (m *metrics) startAtZero() {
	for _, kind := range fil.Kinds() {
		m.counts.CompletedByKind[queueName(kind)], m.counts.FailedByKind[queueName(kind)] = 0, 0
		label := kindLabel(queueName(kind))
		m.durations.WithLabelValues(label)
		m.latencies.WithLabelValues(label)
		m.cancellations.WithLabelValues(label)
		m.unpublished.WithLabelValues(label)
		m.refusals.WithLabelValues(classLabel(jobs.ClassOf(kind)))
	}
	for _, cause := range cuzk.Causes() {
		m.failures.WithLabelValues(cause)
	}
}

// kindLabel turns a queue's name into cuzk's label for it.
func kindLabel(queue string) string { return strings.ReplaceAll(queue, "-", "_") }

func classLabel(class jobs.Class) string {
	return [...]string{jobs.Sealing: "sealing", jobs.WindowPoSt: "window_post", jobs.WinningPoSt: "winning_post"}[class]
}

func (m *metrics) countEnd(kind fil.Kind, result jobs.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch queue := queueName(kind); result.Outcome {
	case jobs.Completed:
		m.counts.Completed++
		m.counts.CompletedByKind[queue]++
		m.durations.WithLabelValues(kindLabel(queue)).Observe(result.Total.Seconds())
		m.latencies.WithLabelValues(kindLabel(queue)).Observe(result.Total.Seconds())
		if !result.PublishedKey {
			m.unpublished.WithLabelValues(kindLabel(queue)).Inc()
		}
	case jobs.Failed:
		m.counts.Failed++
		m.counts.FailedByKind[queue]++
		m.failures.WithLabelValues(cuzk.Cause(result.Err)).Inc()
	case jobs.Cancelled:
		m.counts.Cancelled++
		m.cancellations.WithLabelValues(kindLabel(queue)).Inc()
	}
}

func (m *metrics) countRefusal(class jobs.Class) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Refused++
	m.refusals.WithLabelValues(classLabel(class)).Inc()
}

func (m *metrics) countDroppedUpload() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.DroppedUploads++
}

func (m *metrics) observeStage(kind fil.Kind, stage string, took time.Duration) {
	m.stages.WithLabelValues(kindLabel(queueName(kind)), stage).Observe(took.Seconds())
}

func (m *metrics) counters() counters {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.counts
	counts.CompletedByKind, counts.FailedByKind = maps.Clone(counts.CompletedByKind), maps.Clone(counts.FailedByKind)
	return counts
}

func (s *service) GetMetrics(context.Context, *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	families, err := s.metrics.registry.Gather()
	var text strings.Builder
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(&text, families[i])
	}
	if err != nil {
		return nil, status.Errorf(codes.Internal, "gathering metrics: %v", err)
	}
	return &pb.GetMetricsResponse{PrometheusText: text.String()}, nil
}
