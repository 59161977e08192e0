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
	if w.wakeUp != nil && r == w.wakeUp.role {
		return uuid.New(), nil
	}
	err, session := w.available(r), r.session.Load()
	if w.wakeUp != nil && r == w.wakeUp.of {
		w.wakeUp.noteHeartbeat(err == nil && session != nil, w.timing.missed)
	}
	if err == nil && session != nil {
		return *session, nil
	}
	if r.isPoSt() && session != nil { // it comes back through register, which checks the stores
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
			known, err = current, errors.Join(w.registerMissing(ctx), w.wakeWaiting(ctx))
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

// register takes up the session under which Lotus knows the role, or else starts one. Lotus so keeps
// its count of running jobs. It would also drop a worker whose session has changed, and v1.36.2
// panics if a PoSt that is handed over still has that worker on its list.
func (w *worker) register(ctx context.Context, r *role, listed map[uuid.UUID]workerStats) error {
	var known *uuid.UUID
	for session, stats := range listed {
		if reflect.DeepEqual(stats.Info, r.info) && (known == nil || stats.Enabled) {
			known = &session
		}
	}
	if r.isPoSt() && (known == nil || !listed[*known].Enabled) {
		if err := w.checkStores(ctx, r); err != nil {
			return err
		}
	}
	if known != nil {
		r.session.Store(known)
		return nil
	}
	if w.wakeUp != nil && r == w.wakeUp.of {
		defer w.wakeUp.swapOwed(false) // the role is a new worker itself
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
