package lotusworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// A task is a kind of proof, as Lotus asks for it.
type task struct {
	name     string // kiln's
	kind     filecoin.Kind
	taskType string
	method   string
	// maxRequest bounds the body of a call.
	maxRequest int64
}

// tasks are in the order of urgency. A C1 output of 32 GiB is about 50 MB in base64, and one
// of non-interactive PoRep has thirteen times its challenges.
var tasks = []task{
	{"winning-post", filecoin.WinningPoSt, "post/v0/winningproof", "GenerateWinningPoSt", 1 << 20},
	{"window-post", filecoin.WindowPoSt, "post/v0/windowproof", "GenerateWindowPoSt", 8 << 20},
	{"porep", filecoin.Seal, "seal/v0/commit/2", "SealCommit2", 1 << 30},
	{"snap", filecoin.Update, "seal/v0/provereplicaupdate/2", "ProveReplicaUpdate2", 1 << 30},
}

// Tasks returns the names that [Config] takes.
func Tasks() (names []string) {
	for _, t := range tasks {
		names = append(names, t.name)
	}
	return names
}

func taskNamed(name string) (task, bool) {
	i := slices.IndexFunc(tasks, func(t task) bool { return t.name == name })
	return tasks[max(i, 0)], i >= 0
}

func (t task) isPoSt() bool { return t.kind == filecoin.WinningPoSt || t.kind == filecoin.WindowPoSt }

// A role is one worker in Lotus's eyes. Each task has its own, as Lotus gives a worker to one
// of its schedulers only, and so that a missing key withdraws one task.
type role struct {
	task
	url  string
	info workerInfo

	key      condition
	failures atomic.Int64 // since the last proof
	// session is what Lotus knows the role by, or nil.
	session atomic.Pointer[uuid.UUID]
	held    atomic.Int64 // jobs whose result Lotus does not have yet
	// slots limits the PoSts that run at once, as Lotus's scheduler counts them all as one.
	slots *semaphore.Weighted
}

func newRole(t task, address string, jobs int) *role {
	// Lotus's own table would ask for 182 GiB and a whole card. With a core for each job, it
	// prefers the worker that has the fewest.
	table := map[abi.RegisteredSealProof]taskResources{}
	for sealProof := range abi.SealProofInfos {
		table[sealProof] = taskResources{MaxParallelism: 1, MaxConcurrent: jobs}
	}
	r := &role{task: t, url: "http://" + address + t.path(), slots: semaphore.NewWeighted(int64(jobs)), info: workerInfo{
		Hostname:        "kiln-" + t.name + "@" + address,
		IgnoreResources: true,
		Resources:       workerResources{MemPhysical: 1, CPUs: jobs, Resources: map[string]map[abi.RegisteredSealProof]taskResources{t.taskType: table}},
	}}
	r.key.set(errStarting)
	return r
}

func (t task) path() string { return "/" + t.name + "/rpc/v0" }

// available returns nil if the role wants more work.
func (w *worker) available(r *role) error {
	// Lotus forgets what it has sent when it restarts.
	if held := r.held.Load(); held >= 2*int64(w.Jobs) {
		return fmt.Errorf("%d proofs are waiting", held)
	}
	return w.canProve(r)
}

// heartbeat answers Lotus's Session call, which comes every ten seconds. After an error Lotus
// uses other workers, or its own prover, and logs the cause.
func (w *worker) heartbeat(r *role) (uuid.UUID, error) {
	err, session := w.available(r), r.session.Load()
	if err == nil && session != nil {
		return *session, nil
	}
	// A WindowPoSt that waits for a worker is woken by a new one, and not by one that recovers.
	// So a PoSt role comes back as a new worker.
	if r.isPoSt() && session != nil {
		r.session.CompareAndSwap(session, nil)
	}
	return uuid.Nil, fmt.Errorf("%s takes no work: %w", r.info.Hostname, cmp.Or(err, errStarting))
}

// stayRegistered has the miner know each role that can prove, through restarts on both sides.
func (w *worker) stayRegistered(ctx context.Context) {
	var known uuid.UUID
	var contact condition
	for ; ctx.Err() == nil; wait.Sleep(ctx, w.timing.poll) {
		var current uuid.UUID
		err := w.miner.call(ctx, &current, "Session")
		if err == nil {
			if current != known {
				for _, r := range w.roles {
					r.session.Store(nil)
				}
			}
			known, err = current, w.registerMissing(ctx)
		}
		if contact.set(err) && err != nil && ctx.Err() == nil {
			w.Log.Error("not in touch with lotus-miner", "miner", w.miner.Endpoint, "error", err)
		}
		if err != nil {
			wait.Sleep(ctx, 4*w.timing.poll)
		}
	}
}

func (w *worker) registerMissing(ctx context.Context) (failures error) {
	var listed map[uuid.UUID]workerStats
	for _, r := range w.roles {
		if r.session.Load() != nil || w.available(r) != nil {
			continue
		}
		if listed == nil {
			if err := w.miner.call(ctx, &listed, "WorkerStats"); err != nil {
				return err
			}
		}
		if err := w.register(ctx, r, listed); err != nil {
			failures = errors.Join(failures, fmt.Errorf("registering %s: %w", r.name, err))
			continue
		}
		w.Log.Info("taking work from lotus-miner", "task", r.name, "url", r.url)
	}
	return failures
}

// register takes up the session of an earlier run, if Lotus still uses it, or else starts one.
// Lotus so keeps its count of running jobs, and never drops a worker that it is about to call.
func (w *worker) register(ctx context.Context, r *role, listed map[uuid.UUID]workerStats) error {
	for session, stats := range listed {
		if reflect.DeepEqual(stats.Info, r.info) && (stats.Enabled || !r.isPoSt()) {
			r.session.Store(&session)
			return nil
		}
	}
	if r.isPoSt() {
		if err := w.checkStores(ctx, r); err != nil {
			return err
		}
	}
	r.session.Store(new(uuid.New()))
	if err := w.miner.call(ctx, nil, "WorkerConnect", r.url); err != nil {
		r.session.Store(nil)
		return fmt.Errorf("%w; the miner must be able to connect to %s, which --listen sets", err, r.url)
	}
	return nil
}

// checkStores fails if this host can reach no storage path, as it would skip every sector.
func (w *worker) checkStores(ctx context.Context, r *role) error {
	faults, total, err := w.miner.unreachableStores(ctx)
	if err != nil {
		return err
	}
	if total > 0 && len(faults) == total {
		return fmt.Errorf("this host can reach none of the %d storage paths: %w", total, faults[0])
	}
	for _, fault := range faults {
		w.Log.Warn("this host cannot reach some sectors", "task", r.name, "error", fault)
	}
	return nil
}
