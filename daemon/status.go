package daemon

import (
	"cmp"
	"context"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/promtext"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/version"
)

// statusVersion changes when a field of /status goes or changes its meaning.
const statusVersion = 1

// A snapshot is the daemon's state at one moment. It is /status, and GetStatus and
// the gauges are made from it. Fields that cuzk's /status also has keep its names.
type snapshot struct {
	Version    int             `json:"version"`
	Build      string          `json:"kiln_version"` // the prover's
	FrontBuild string          `json:"front_version"`
	State      state           `json:"state"`
	Uptime     float64         `json:"uptime_secs"`
	Prover     proverStatus    `json:"prover"`
	Fallback   *fallbackStatus `json:"fallback"` // nil if there is none
	Clients    []clientStatus  `json:"clients"`
	Memory     memoryStatus    `json:"memory"`
	Counters   counters        `json:"counters"`
	Queues     []queueStatus   `json:"queues"`
	Jobs       []jobStatus     `json:"jobs"`
	Stages     map[string]int  `json:"stages"` // partitions in each
	Cards      []link.Card     `json:"gpus"`
	Keys       []link.Key      `json:"keys"`
	Failures   []failureStatus `json:"recent_failures"` // newest first
}

type proverStatus struct {
	PID            int       `json:"pid"` // zero while none takes jobs
	Restarts       uint64    `json:"restarts"`
	LastRestart    time.Time `json:"last_restart,omitzero"`
	LastReason     string    `json:"last_restart_reason,omitempty"`
	FailedPreloads []string  `json:"failed_preloads,omitempty"`
}

type fallbackStatus struct {
	Address string `json:"address"`
	Fault   string `json:"fault,omitempty"` // why it cannot prove
}

type memoryStatus struct {
	Total     int64 `json:"total_bytes"`
	Used      int64 `json:"used_bytes"` // by the engine and by requests
	Available int64 `json:"available_bytes"`
	Requests  int64 `json:"request_bytes"`
	Pinned    int64 `json:"pinned_bytes"`
	Resident  int64 `json:"resident_bytes"` // of both processes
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
	// WaitingCalls have no job yet.
	WaitingCalls uint32 `json:"waiting_calls"`
}

type jobStatus struct {
	JobID     string  `json:"job_id"`
	RequestID string  `json:"request_id"`
	Kind      string  `json:"proof_kind"`
	Sectors   string  `json:"sectors,omitempty"` // of a PoSt
	Started   bool    `json:"started"`
	Age       float64 `json:"age_secs"`
}

func (s *service) snapshot() snapshot {
	provers, report := s.provers.Status(context.Background())
	settings, load := s.settings(), s.gate.Load()
	snap := snapshot{
		Version: statusVersion, Build: cmp.Or(provers.Version, version.String()), FrontBuild: version.String(),
		State: s.currentState(), Uptime: time.Since(s.started).Seconds(), Clients: s.clients.list(),
		Prover:   proverStatus{provers.PID, provers.Restarts, provers.LastRestart, provers.LastReason, provers.FailedPreloads},
		Counters: s.metrics.counters(), Failures: s.failures.list(), Stages: map[string]int{},
		Jobs: []jobStatus{}, Cards: append([]link.Card{}, report.Cards...), Keys: append([]link.Key{}, report.Keys...),
		Memory: memoryStatus{
			Total: settings.Budget, Used: report.Used + load.Bytes, Available: settings.Budget - report.Used - load.Bytes,
			Requests: load.Bytes, Pinned: report.Pinned, Resident: memlimit.ResidentBytes(),
		},
	}
	if provers.PID != os.Getpid() {
		snap.Memory.Resident += report.Resident
	}
	if peer := settings.fallback; peer != nil {
		snap.Fallback = &fallbackStatus{Address: peer.Address.String()}
		if fault := peer.Fault(); fault != nil {
			snap.Fallback.Fault = fault.Error()
		}
	}
	maps.Copy(snap.Stages, report.Stages)
	snap.Counters.DeadlinesAtRisk, snap.Counters.DroppedEvents = report.Totals.DeadlinesAtRisk, report.Totals.DroppedEvents
	snap.Counters.DroppedLogLines = uint64(s.out.Lost()) + report.Totals.DroppedLogLines
	s.describeJobs(&snap, load.Waiting)
	return snap
}

func (s *service) describeJobs(snap *snapshot, waiting map[fil.Kind]int) {
	for _, kind := range fil.Kinds() {
		snap.Queues = append(snap.Queues, queueStatus{Kind: promtext.QueueName(kind), WaitingCalls: uint32(waiting[kind])})
	}
	for _, job := range s.jobs.Unfinished() {
		queue, started := &snap.Queues[job.Kind-fil.PoRep], job.Started()
		if started {
			queue.InProgress++
		} else {
			queue.Pending++
			snap.Counters.QueueDepth++
		}
		snap.Jobs = append(snap.Jobs, jobStatus{job.ID, job.RequestID, queue.Kind, job.Sectors, started, time.Since(job.Submitted).Seconds()})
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
		PinnedMemoryLimitBytes: uint64(s.settings().EngineBudget),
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
		resp.Queues = append(resp.Queues, &pb.QueueStatus{ProofKind: queue.Kind, Pending: queue.Pending + queue.WaitingCalls, InProgress: queue.InProgress})
	}
	if req.GetDaemon() {
		resp.Daemon = daemonMessage(snap)
	}
	return resp, nil
}

func daemonMessage(snap snapshot) *pb.DaemonStatus {
	message := &pb.DaemonStatus{
		State: string(snap.State), Version: snap.Build, FrontVersion: snap.FrontBuild, ProverPid: uint32(snap.Prover.PID),
		Restarts: snap.Prover.Restarts, LastRestartReason: strings.ToValidUTF8(snap.Prover.LastReason, "?"),
	}
	if snap.Prover.Restarts > 0 {
		message.LastRestartSecondsAgo = uint64(time.Since(snap.Prover.LastRestart).Seconds())
	}
	if snap.Fallback != nil {
		message.Fallback, message.FallbackFault = snap.Fallback.Address, strings.ToValidUTF8(snap.Fallback.Fault, "?")
	}
	for _, client := range snap.Clients {
		message.Clients = append(message.Clients, &pb.ClientStatus{
			Peer: client.Peer, ConnectedSeconds: uint64(client.Connected), Calls: client.Calls, OpenCalls: uint32(client.OpenCalls),
		})
	}
	return message
}
