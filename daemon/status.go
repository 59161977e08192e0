package daemon

import (
	"context"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/version"
	"github.com/kilnzk/kiln/internal/trace/sensors"
)

// statusVersion changes when a field of /status goes or changes its meaning.
const statusVersion = 1

// A snapshot is the daemon's state at one moment. It is /status, and GetStatus and
// the gauges are made from it. Fields that cuzk's /status also has keep its names.
type snapshot struct {
	Version  int             `json:"version"`
	Build    string          `json:"kiln_version"`
	State    state           `json:"state"`
	Uptime   float64         `json:"uptime_secs"`
	Memory   memoryStatus    `json:"memory"`
	Counters counters        `json:"counters"`
	Queues   []queueStatus   `json:"queues"`
	Jobs     []jobStatus     `json:"jobs"`
	Stages   map[string]int  `json:"stages"` // partitions in each
	Cards    []cardStatus    `json:"gpus"`
	Keys     []keyStatus     `json:"keys"`
	Failures []failureStatus `json:"recent_failures"` // newest first
}

type memoryStatus struct {
	Total     int64 `json:"total_bytes"`
	Used      int64 `json:"used_bytes"` // by the engine and by requests
	Available int64 `json:"available_bytes"`
	Requests  int64 `json:"request_bytes"`
	Pinned    int64 `json:"pinned_bytes"`
	Resident  int64 `json:"resident_bytes"`
}

type counters struct {
	Completed       uint64            `json:"total_completed"`
	Failed          uint64            `json:"total_failed"`
	Cancelled       uint64            `json:"total_cancelled"`
	Refused         uint64            `json:"total_refused"`
	DeadlinesAtRisk uint64            `json:"total_deadlines_at_risk"`
	DroppedUploads  uint64            `json:"total_dropped_uploads"`
	DroppedLogLines uint64            `json:"total_dropped_log_lines"`
	DroppedEvents   uint64            `json:"total_dropped_events"`
	CompletedByKind map[string]uint64 `json:"completed_by_kind"`
	FailedByKind    map[string]uint64 `json:"failed_by_kind"`
	QueueDepth      uint32            `json:"queue_depth"`
}

type queueStatus struct {
	Kind       string `json:"proof_kind"`
	Pending    uint32 `json:"pending"`
	InProgress uint32 `json:"in_progress"`
}

type jobStatus struct {
	JobID     string  `json:"job_id"`
	RequestID string  `json:"request_id"`
	Kind      string  `json:"proof_kind"`
	Started   bool    `json:"started"`
	Age       float64 `json:"age_secs"`
}

type cardStatus struct {
	Ordinal     int    `json:"ordinal"`
	Name        string `json:"name"`
	InService   bool   `json:"in_service"`
	Ungrouped   bool   `json:"ungrouped"`
	Faults      int64  `json:"faults"`
	Fault       string `json:"fault,omitempty"` // why it is out of service
	Workers     int    `json:"workers"`
	Total       int64  `json:"vram_total_bytes"`
	Held        int64  `json:"vram_held_bytes"` // by kiln
	Free        int64  `json:"vram_free_bytes"`
	CurrentJob  string `json:"current_job_id"`
	CurrentKind string `json:"current_proof_kind"`
	// Sensors holds the NVML readings that the card has, by the names in sensorTable.
	Sensors map[string]float64 `json:"sensors"`
}

type keyStatus struct {
	CircuitID string `json:"circuit_id"`
	Device    int64  `json:"device_bytes"` // on all cards together
	Host      int64  `json:"host_bytes"`
	Streamed  bool   `json:"streamed"`
	Jobs      int    `json:"jobs"`
	Form      string `json:"form"`
	Origin    string `json:"origin"` // see keyOrigin
}

// keyOrigin says whether a loaded key is "published", "insecure" (a development key) or
// otherwise "unpublished". The network takes proofs only under the first.
func keyOrigin(key engine.KeyStatus) string {
	switch info, _ := key.Tag.(filecoin.KeyTag); {
	case info.Insecure:
		return "insecure"
	case info.Published:
		return "published"
	}
	return "unpublished"
}

// queueName returns cuzk's name for a kind.
func queueName(kind fil.Kind) string {
	switch kind {
	case fil.PoRep:
		return "porep-c2"
	case fil.Snap:
		return "snap-update"
	default:
		return kind.String()
	}
}

func (s *service) snapshot() snapshot {
	snap := snapshot{
		Version: statusVersion, Build: version.String(), State: s.currentState(), Failures: s.failures.list(),
		Counters: s.metrics.counters(), Stages: map[string]int{},
		Jobs: []jobStatus{}, Cards: []cardStatus{}, Keys: []keyStatus{},
	}
	s.describeEngine(&snap, s.prover.Status())
	snap.Uptime = time.Since(s.started).Seconds()
	for _, held := range s.gate.Held() {
		snap.Memory.Requests += held
	}
	snap.Memory.Total = s.plan.Total
	snap.Memory.Used += snap.Memory.Requests
	snap.Memory.Available = snap.Memory.Total - snap.Memory.Used
	snap.Memory.Resident = sensors.ResidentBytes()
	s.describeJobs(&snap)
	return snap
}

func (s *service) describeEngine(snap *snapshot, status engine.Status) {
	snap.Memory.Used, snap.Memory.Pinned = status.Memory.Used, status.Memory.Pinned
	snap.Counters.DeadlinesAtRisk = uint64(status.Counters.DeadlinesAtRisk)
	snap.Counters.DroppedLogLines = uint64(s.out.Lost() + status.Counters.DroppedLogRecords)
	snap.Counters.DroppedEvents = uint64(status.Counters.DroppedEvents)
	for stage, partitions := range status.Occupancy.Now {
		snap.Stages[string(stage)] = partitions
	}
	for _, device := range status.Devices {
		card := cardStatus{
			Ordinal: device.Ordinal, Name: device.Name, InService: device.Fault == nil, Ungrouped: device.Ungrouped, Faults: device.Failures,
			Workers: s.config.WorkersPerDevice, Total: device.TotalMemory, Held: device.UsedMemory, CurrentJob: device.Job,
		}
		if job, ok := device.Tag.(*jobs.Job); ok { // a warm-up proof has no tag
			card.CurrentJob = job.ID
		}
		if device.Fault != nil {
			card.Fault = device.Fault.Error()
		}
		s.sensors.describe(&card)
		snap.Cards = append(snap.Cards, card)
	}
	for _, key := range status.Keys {
		snap.Keys = append(snap.Keys, keyStatus{
			CircuitID: key.Name, Device: key.DeviceBytes, Host: key.HostBytes, Streamed: key.StreamedBytes > 0, Jobs: key.Jobs,
			Form: key.Form, Origin: keyOrigin(key),
		})
	}
}

func (s *service) describeJobs(snap *snapshot) {
	for _, kind := range fil.Kinds() {
		snap.Queues = append(snap.Queues, queueStatus{Kind: queueName(kind)})
	}
	for _, job := range s.jobs.Unfinished() {
		queue, started := &snap.Queues[job.Kind-fil.PoRep], job.Started()
		if started {
			queue.InProgress++
		} else {
			queue.Pending++
			snap.Counters.QueueDepth++
		}
		snap.Jobs = append(snap.Jobs, jobStatus{job.ID, job.RequestID, queue.Kind, started, time.Since(job.Submitted).Seconds()})
		for i := range snap.Cards {
			if snap.Cards[i].CurrentJob == job.ID {
				snap.Cards[i].CurrentKind = queue.Kind
			}
		}
	}
}

func (s *service) GetStatus(_ context.Context, req *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	snap := s.snapshot()
	resp := &pb.GetStatusResponse{
		TotalProofsCompleted:   snap.Counters.Completed,
		TotalProofsFailed:      snap.Counters.Failed,
		UptimeSeconds:          uint64(snap.Uptime),
		PinnedMemoryBytes:      uint64(snap.Memory.Pinned),
		PinnedMemoryLimitBytes: uint64(s.plan.Engine),
	}
	for _, card := range snap.Cards {
		name := card.Name
		if !card.InService {
			name += " (out of service)" // the protocol has no field for it
		}
		resp.Gpus = append(resp.Gpus, &pb.GPUStatus{
			Ordinal: uint32(card.Ordinal), Name: name,
			VramTotalBytes: uint64(card.Total), VramFreeBytes: uint64(card.Free),
			CurrentJobId: card.CurrentJob, CurrentProofKind: card.CurrentKind,
		})
	}
	for _, key := range snap.Keys {
		tier := pb.SRSStatus_HOT
		if key.Streamed {
			tier = pb.SRSStatus_WARM
		}
		resp.LoadedSrs = append(resp.LoadedSrs, &pb.SRSStatus{
			CircuitId: key.CircuitID, Tier: tier, SizeBytes: uint64(key.Device + key.Host), RefCount: uint32(key.Jobs),
		})
		if req.GetDaemon() {
			resp.LoadedSrs[len(resp.LoadedSrs)-1].Origin = key.Origin
		}
	}
	for _, queue := range snap.Queues {
		resp.Queues = append(resp.Queues, &pb.QueueStatus{ProofKind: queue.Kind, Pending: queue.Pending, InProgress: queue.InProgress})
	}
	return resp, nil
}
