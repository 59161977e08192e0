package lotusworker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

const (
	// maxStarts is how many runs of the worker may end while proving one job. Then Lotus gets
	// an error, in case the job is what ends them.
	maxStarts = 10
	// Jobs that aloneAfter runs have begun take turns, so that one which ends the worker does not
	// use up the others' starts too.
	aloneAfter = maxStarts / 2
	// maxHeldPerJob times Config.Jobs calls of a task are held at most. Lotus is told to stop at two.
	maxHeldPerJob = 8
)

// A job is a seal or SnapDeals proof. Lotus gets an id at once, and the result in a call of
// ours. It seals a sector again from PC1 after three errors, and waits for ever for a result.
// So a job stays on disk until Lotus has its result, and fails only if its input is wrong or
// it keeps ending the prover.
type job struct {
	*record
	role  *role
	prove func(context.Context) ([]byte, error)
}

// parseJob returns the sector that a request is for, and the call that proves it.
func (w *worker) parseJob(kind filecoin.Kind, request *rpcRequest) (sector sectorRef, prove func(context.Context) ([]byte, error), err error) {
	if kind == filecoin.Seal {
		var phase1 []byte
		err = request.decodeParams(&sector, &phase1)
		return sector, func(ctx context.Context) ([]byte, error) {
			return w.Prover.SealCommitPhase2(ctx, phase1, sector.ID.Number, sector.ID.Miner)
		}, err
	}
	var key, sealed, unsealed cid.Cid
	var vanilla [][]byte
	if err := request.decodeParams(&sector, &key, &sealed, &unsealed, &vanilla); err != nil {
		return sector, nil, err
	}
	proofType, err := sector.ProofType.RegisteredUpdateProof()
	return sector, func(ctx context.Context) ([]byte, error) {
		return w.Prover.GenerateUpdateProofWithVanilla(ctx, proofType, key, sealed, unsealed, vanilla)
	}, err
}

func (w *worker) acceptJob(r *role, request *rpcRequest, body []byte) (callID, error) {
	if held := r.held.Load(); held >= maxHeldPerJob*int64(w.Jobs) {
		return callID{}, fmt.Errorf("%d proofs are waiting already", held)
	}
	sector, prove, err := w.parseJob(r.kind, request)
	if err != nil {
		return callID{}, err
	}
	j := job{&record{Task: r.name, Call: callID{sector.ID, uuid.New()}}, r, prove}
	if err := w.spool.add(j.record, body); err != nil {
		w.Log.Warn("a restart would lose this job", "task", r.name, "sector", sector.ID.Number, "error", err)
	}
	w.start(j)
	return j.Call, nil
}

// resumeJobs starts the jobs that an earlier run left.
func (w *worker) resumeJobs() error {
	records, err := w.spool.list()
	for _, left := range records {
		j := job{record: left}
		if i := slices.IndexFunc(w.roles, func(r *role) bool { return r.name == left.Task }); i >= 0 {
			j.role = w.roles[i]
		}
		w.Log.Info("resuming a job", "task", left.Task, "sector", left.Call.Sector.Number)
		w.start(j)
	}
	return err
}

func (w *worker) start(j job) {
	if j.role != nil {
		j.role.held.Add(1)
	}
	w.running.Go(func() {
		if j.role != nil {
			defer j.role.held.Add(-1)
		}
		start := time.Now()
		proof, failure := w.proveJob(w.life, j)
		if w.life.Err() != nil {
			w.giveBack(j.record, nil, errNotKept)
			return
		}
		log := w.Log.With("task", j.Task, "sector", j.Call.Sector.Number)
		if failure != nil {
			log.Error("a job failed", "error", failure)
		} else {
			log.Info("proved", "took", time.Since(start).Round(time.Millisecond))
		}
		if !w.deliver(w.life, j.record, proof, failure) {
			w.giveBack(j.record, proof, failure)
			return
		}
		if err := w.spool.remove(j.record); err != nil {
			log.Warn("a finished job stays on disk", "error", err)
		}
	})
}

var errNotKept = errors.New("the worker has stopped, and could not keep the job on its disk")

// giveBack is for a job that is unfinished when the worker stops. If the next run will not find it,
// Lotus must have an answer now.
func (w *worker) giveBack(of *record, proof []byte, failure error) {
	if of.path != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.life), w.timing.check)
	defer cancel()
	if !w.deliver(ctx, of, proof, failure) {
		w.Log.Error("a job is lost: end it with `lotus-miner sealing abort`", "task", of.Task, "sector", of.Call.Sector.Number, "call", of.Call.ID)
	}
}

func (w *worker) proveJob(ctx context.Context, j job) (proof []byte, err error) {
	switch {
	case j.role == nil:
		return nil, errors.New("the worker was restarted without this task")
	case j.starts >= maxStarts:
		return nil, fmt.Errorf("the worker has stopped %d times during this proof", j.starts)
	case j.prove == nil:
		var request rpcRequest
		body, err := w.spool.body(j.record)
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err == nil {
			_, j.prove, err = w.parseJob(j.role.kind, &request)
		}
		if err != nil {
			return nil, fmt.Errorf("the worker was restarted, and its copy of the request is damaged: %w", err)
		}
	}
	alone := j.starts >= aloneAfter
	for counted, crashes := false, 0; ctx.Err() == nil; wait.Sleep(ctx, w.timing.poll) {
		if w.canProve(j.role) != nil {
			continue
		}
		err = w.attempt(ctx, j.role, func() (err error) {
			if alone {
				w.turn.Lock() // whose holder lets go when ctx ends
				defer w.turn.Unlock()
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if !counted {
				w.spool.countStart(j.record)
				counted = true
			}
			proof, err = j.prove(ctx)
			return err
		})
		if errors.Is(err, cuzk.ErrKillsProver) {
			crashes++
		}
		if err == nil || errors.Is(err, engine.ErrBadInput) || crashes == cuzk.CrashTries || ctx.Err() != nil {
			break
		}
		w.Log.Warn("a job will be tried again", "task", j.Task, "sector", j.Call.Sector.Number, "error", err)
	}
	return proof, err
}

// deliver hands over a result, and waits for a miner that is away. It reports success.
func (w *worker) deliver(ctx context.Context, of *record, proof []byte, failure error) bool {
	var reason *callError
	if failure != nil {
		reason = &callError{Message: "kiln: " + failure.Error()}
	}
	t, _ := taskNamed(of.Task)
	for warned := false; ; warned = true {
		err := w.miner.call(ctx, nil, "Return"+t.method, of.Call, proof, reason)
		// Lotus has a result if the call was aborted, or if only its answer to us was lost.
		if answer, ok := errors.AsType[*rpcError](err); err == nil || ok && strings.Contains(answer.Message, "already") {
			return true
		}
		if !warned && ctx.Err() == nil {
			w.Log.Warn("keeping a result until lotus-miner takes it", "task", of.Task, "sector", of.Call.Sector.Number, "error", err)
		}
		if !wait.Sleep(ctx, 4*w.timing.poll) {
			return false
		}
	}
}
