package daemon

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/promtext"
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
	failures      *prometheus.CounterVec
	refusals      *prometheus.CounterVec
	cancellations *prometheus.CounterVec
	unpublished   *prometheus.CounterVec
	byFallback    *prometheus.CounterVec
	badSectors    prometheus.Counter
	reloads       *prometheus.CounterVec

	mu     sync.Mutex
	counts counters
}

func newMetrics(snapshot func() snapshot) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(gauges(snapshot), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &metrics{
		registry: registry,
		durations: with.NewSummaryVec(prometheus.SummaryOpts{
			Name: "cuzk_proof_duration_seconds", Help: "Time from a job's submission to its proof.",
		}, []string{"proof_kind"}),
		latencies: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kiln_job_duration_seconds", Help: "Time from a job's submission to its proof.", Buckets: promtext.Buckets(),
		}, []string{"proof_kind"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_job_failures_total", Help: "Failed jobs, by cause.",
		}, []string{"cause"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_requests_refused_total", Help: "Calls that ended before they had a job: refused, dropped, or given up while they waited for room.",
		}, []string{"queue"}),
		cancellations: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_jobs_cancelled_by_kind_total", Help: "Jobs that were cancelled, and calls that left a job to its other callers.",
		}, []string{"proof_kind"}),
		unpublished: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_unpublished_key_proofs_total", Help: "Proofs under a key that is not Filecoin's, which the network rejects.",
		}, []string{"proof_kind"}),
		byFallback: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_fallback_proofs_total", Help: "Proofs that the fallback made for this daemon.",
		}, []string{"proof_kind"}),
		badSectors: with.NewCounter(prometheus.CounterOpts{
			Name: "kiln_bad_sectors_total", Help: "Sectors that the errors of PoSts have named.",
		}),
		reloads: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kiln_reloads_total", Help: "Reloads, by whether the new prover took over.",
		}, []string{"result"}),
		counts: counters{CompletedByKind: map[string]uint64{}, FailedByKind: map[string]uint64{}},
	}
	m.startAtZero()
	return m
}

// startAtZero makes the series of jobs, or Prometheus's rate() would miss the first increase of each.
func (m *metrics) startAtZero() {
	for _, kind := range fil.Kinds() {
		queue, label := promtext.QueueName(kind), promtext.KindLabel(kind)
		m.counts.CompletedByKind[queue], m.counts.FailedByKind[queue] = 0, 0
		m.byFallback.WithLabelValues(label)
		m.durations.WithLabelValues(label)
		m.latencies.WithLabelValues(label)
		m.cancellations.WithLabelValues(label)
		m.unpublished.WithLabelValues(label)
		m.refusals.WithLabelValues(classLabel(jobs.ClassOf(kind)))
	}
	m.reloads.WithLabelValues(reloadDone)
	m.reloads.WithLabelValues(reloadFailed)
	for _, cause := range cuzk.Causes() {
		m.failures.WithLabelValues(cause)
	}
}

func classLabel(class jobs.Class) string {
	return [...]string{jobs.Sealing: "sealing", jobs.WindowPoSt: "window_post", jobs.WinningPoSt: "winning_post"}[class]
}

func (m *metrics) countEnd(kind fil.Kind, result jobs.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch queue, label := promtext.QueueName(kind), promtext.KindLabel(kind); result.Outcome {
	case jobs.Completed:
		m.counts.Completed++
		m.counts.CompletedByKind[queue]++
		m.durations.WithLabelValues(label).Observe(result.Total.Seconds())
		m.latencies.WithLabelValues(label).Observe(result.Total.Seconds())
		if result.ByFallback {
			m.byFallback.WithLabelValues(label).Inc()
		}
		if !result.PublishedKey {
			m.unpublished.WithLabelValues(label).Inc()
		}
	case jobs.Failed:
		m.counts.Failed++
		m.counts.FailedByKind[queue]++
		m.failures.WithLabelValues(cuzk.Cause(result.Err)).Inc()
	case jobs.Cancelled:
		m.counts.Cancelled++
		m.cancellations.WithLabelValues(label).Inc()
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

func (m *metrics) counters() counters {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.counts
	counts.CompletedByKind, counts.FailedByKind = maps.Clone(counts.CompletedByKind), maps.Clone(counts.FailedByKind)
	return counts
}

// allMetrics are the front's and the prover's.
func (s *service) allMetrics() prometheus.Gatherer {
	return prometheus.Gatherers{s.metrics.registry, prometheus.GathererFunc(func() (families []*dto.MetricFamily, _ error) {
		s.provers.Ask(context.Background(), func(ctx context.Context, p link.Prover) {
			text, _ := p.Metrics(ctx) // the front's own tell of a prover that does not answer
			parser := expfmt.NewTextParser(model.UTF8Validation)
			byName, _ := parser.TextToMetricFamilies(strings.NewReader(text))
			families = slices.Collect(maps.Values(byName))
		})
		return families, nil
	})}
}

func (s *service) GetMetrics(context.Context, *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	text, err := promtext.Write(s.allMetrics())
	if err != nil {
		return nil, status.Errorf(codes.Internal, "gathering metrics: %v", err)
	}
	return &pb.GetMetricsResponse{PrometheusText: text}, nil
}
