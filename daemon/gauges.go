package daemon

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/promtext"
)

// gauges is a Prometheus collector of the values in a snapshot.
type gauges func() snapshot

// Describe names nothing, since the cards and keys decide which series exist.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(metrics chan<- prometheus.Metric) {
	snap, out := g(), samples(metrics)
	out.cuzkNames(snap)
	out.front(snap)
	out.host(snap)
	for _, card := range snap.Cards {
		out.card(card)
	}
}

type samples chan<- prometheus.Metric

// add sends one sample. labels alternates names and values.
func (out samples) add(typ prometheus.ValueType, name, help string, value float64, labels ...string) {
	pairs := prometheus.Labels{}
	for i := 1; i < len(labels); i += 2 {
		pairs[labels[i-1]] = labels[i]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, pairs), typ, value)
}

func (out samples) gauge(name, help string, value float64, labels ...string) {
	out.add(prometheus.GaugeValue, name, help, value, labels...)
}

func (out samples) counter(name, help string, value uint64, labels ...string) {
	out.add(prometheus.CounterValue, name, help, float64(value), labels...)
}

func (out samples) cuzkNames(snap snapshot) {
	counts := snap.Counters
	out.counter("cuzk_proofs_completed_total", "Jobs that ended with a verified proof.", counts.Completed)
	out.counter("cuzk_proofs_failed_total", "Jobs that failed.", counts.Failed)
	for _, q := range snap.Queues {
		out.counter("cuzk_proofs_completed", "Jobs that ended with a verified proof, by kind.", counts.CompletedByKind[q.Kind], "proof_kind", promtext.QueueLabel(q.Kind))
		out.counter("cuzk_proofs_failed", "Jobs that failed, by kind.", counts.FailedByKind[q.Kind], "proof_kind", promtext.QueueLabel(q.Kind))
	}
	workers := 0
	for _, card := range snap.Cards {
		if card.InService {
			workers += card.Workers
		}
	}
	out.gauge("cuzk_uptime_seconds", "Time since the daemon started.", snap.Uptime)
	out.gauge("cuzk_queue_depth", "Jobs that no card has begun to compute.", float64(counts.QueueDepth))
	out.gauge("cuzk_running_jobs", "Jobs that have started and not ended.", float64(len(snap.Jobs)-int(counts.QueueDepth)))
	out.gauge("cuzk_gpu_workers", "Workers on the cards that are in service.", float64(workers))
}

func (out samples) front(snap snapshot) {
	out.gauge("kiln_ready", "1 if the daemon is ready, or its fallback proves for it.", oneIf(snap.State.serves()))
	out.gauge("kiln_build_info", "Always 1; the label is the prover's version.", 1, "version", snap.Build)
	out.gauge("kiln_prover_up", "1 if a prover takes jobs.", oneIf(snap.Prover.PID != 0))
	out.counter("kiln_prover_restarts_total", "Provers that ended unasked.", snap.Prover.Restarts)
	out.gauge("kiln_failed_preloads", "Circuits of srs.preload that the prover could not prove.", float64(len(snap.Prover.FailedPreloads)))
	out.gauge("kiln_clients", "Connections to the gRPC address.", float64(len(snap.Clients)))
	if snap.Fallback != nil {
		out.gauge("kiln_fallback_up", "1 if the fallback could prove.", oneIf(snap.Fallback.Fault == ""))
	}
}

func (out samples) host(snap snapshot) {
	out.counter("kiln_uploads_dropped_total", "Requests whose upload stalled or broke off.", snap.Counters.DroppedUploads)
	out.counter("kiln_log_lines_dropped_total", "Log and TIMELINE lines that the log's reader did not take.", snap.Counters.DroppedLogLines)
	out.counter("kiln_events_dropped_total", "Events of the engine that the stage histograms and the timeline lack.", snap.Counters.DroppedEvents)
	out.counter("kiln_deadlines_at_risk_total", "Jobs that were unfinished halfway to their deadline.", snap.Counters.DeadlinesAtRisk)
	oldest := map[string]float64{}
	for _, job := range snap.Jobs {
		oldest[job.Kind] = max(oldest[job.Kind], job.Age)
	}
	for _, q := range snap.Queues {
		out.gauge("kiln_oldest_job_age_seconds", "Time since the oldest unfinished job was submitted, or 0.", oldest[q.Kind], "proof_kind", promtext.QueueLabel(q.Kind))
		out.gauge("kiln_waiting_calls", "Calls that wait for room in their queue.", float64(q.WaitingCalls), "proof_kind", promtext.QueueLabel(q.Kind))
		const help = "Unfinished jobs."
		out.gauge("kiln_jobs", help, float64(q.Pending), "proof_kind", promtext.QueueLabel(q.Kind), "state", "pending")
		out.gauge("kiln_jobs", help, float64(q.InProgress), "proof_kind", promtext.QueueLabel(q.Kind), "state", "in_progress")
	}
	for stage, partitions := range snap.Stages {
		out.gauge("kiln_stage_occupancy", "Partitions that are in a stage.", float64(partitions), "stage", stage)
	}
	out.gauge("kiln_memory_budget_bytes", "The host memory budget.", float64(snap.Memory.Total))
	out.gauge("kiln_memory_used_bytes", "Host memory that is reserved from the budget.", float64(snap.Memory.Used))
	out.gauge("kiln_memory_request_bytes", "Size of the requests that have not been answered.", float64(snap.Memory.Requests))
	out.gauge("kiln_memory_pinned_bytes", "Host memory that is pinned for transfers: witnesses and the key cache.", float64(snap.Memory.Pinned))
	for _, key := range snap.Keys {
		const help = "Memory that a loaded key takes."
		out.gauge("kiln_key_bytes", help, float64(key.Device), "circuit", key.CircuitID, "place", "device")
		out.gauge("kiln_key_bytes", help, float64(key.Host), "circuit", key.CircuitID, "place", "host")
		out.gauge("kiln_key_info", "1 for each loaded key.", 1, "circuit", key.CircuitID, "form", key.Form, "origin", key.Origin)
	}
}

func (out samples) card(card link.Card) {
	gpu := []string{"gpu", strconv.Itoa(card.Ordinal)}
	out.gauge("kiln_gpu_in_service", "1 if the card takes work.", oneIf(card.InService), gpu...)
	out.gauge("kiln_gpu_ungrouped", "1 if the card kept giving wrong results in shared passes, and now proves each partition alone.", oneIf(card.Ungrouped), gpu...)
	out.counter("kiln_gpu_faults_total", "Errors, hangs and invalid proofs of the card.", uint64(card.Faults), gpu...)
	out.gauge("kiln_gpu_memory_size_bytes", "The card's memory.", float64(card.Total), gpu...)
	out.gauge("kiln_gpu_memory_held_bytes", "The card's memory that kiln holds.", float64(card.Held), gpu...)
	for _, sensor := range child.Sensors() {
		if value, ok := card.Sensors[sensor.Name]; ok {
			out.gauge("kiln_gpu_"+sensor.Name, sensor.Help, value, gpu...)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
