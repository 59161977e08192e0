package lotus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"golang.org/x/sync/singleflight"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

// This file has what lotus-worker tells the miner's scheduler.

var kinds = map[sealtasks.TaskType]filecoin.Kind{
	sealtasks.TTCommit2:             filecoin.Seal,
	sealtasks.TTProveReplicaUpdate2: filecoin.Update,
	sealtasks.TTGenerateWindowPoSt:  filecoin.WindowPoSt,
	sealtasks.TTGenerateWinningPoSt: filecoin.WinningPoSt,
}

// defaultConcurrent proofs at once keep a card busy.
const defaultConcurrent = 4

// SetResources rewrites the entries of a worker's resource table that kiln serves. Lotus's own
// are filecoin-ffi's needs: 182 GiB and a whole card for a seal proof. A MaxConcurrent that is
// set stays.
func SetResources(table map[sealtasks.TaskType]map[abi.RegisteredSealProof]storiface.Resources) {
	for task := range kinds {
		for sealProof, given := range table[task] {
			inputs := min(given.MinMemory, 1<<30) // kiln's own memory has its own budget
			table[task][sealProof] = storiface.Resources{
				MinMemory: inputs, MaxMemory: inputs, MaxParallelism: 1, MaxConcurrent: cmp.Or(given.MaxConcurrent, defaultConcurrent),
			}
		}
	}
}

// A checker is a [filecoin.Prover] or a daemon's client. Any other API is taken to be ready.
type checker interface {
	Ready(context.Context) error
	Preload(context.Context, filecoin.Kind, abi.SectorSize) (filecoin.KeyInfo, error)
}

// A workerKey is the key of one of a worker's tasks.
type workerKey struct {
	kind   filecoin.Kind
	size   abi.SectorSize
	loaded atomic.Bool
	loads  singleflight.Group
}

// Prepare loads the keys of a worker's tasks, and logs what stands in the way. Call it before
// the worker registers. For a PoSt it returns once that can be proved, or ctx has ended. For
// seal work it returns at once, as the worker's other tasks need no kiln.
func (a *Adapter) Prepare(ctx context.Context, tasks []sealtasks.TaskType, size abi.SectorSize) {
	for _, task := range tasks {
		kind, served := kinds[task]
		if !served {
			continue
		}
		key := &workerKey{kind: kind, size: size}
		await := func() {
			log := a.log.With("task", task.Short())
			if a.retry(ctx, log, "kiln cannot prove yet", func() error { return a.check(ctx, key) }) == nil {
				log.Info("kiln is ready")
			}
		}
		if task.WorkerType() == sealtasks.WorkerSealing {
			go await()
		} else {
			await()
			a.post.Store(key)
		}
	}
}

// Ready is for the worker's Session call. It fails while a PoSt worker cannot prove, so that
// the miner uses another. A sealing worker is always ready, and its proofs wait.
func (a *Adapter) Ready(ctx context.Context) error {
	if key := a.post.Load(); key != nil {
		if err := a.check(ctx, key); err != nil {
			return fmt.Errorf("kiln cannot prove: %w", err)
		}
	}
	return nil
}

func (a *Adapter) check(ctx context.Context, key *workerKey) error {
	prover, ok := a.api.(checker)
	if !ok {
		return nil
	}
	quick, cancel := context.WithTimeout(ctx, 4*time.Second) // the miner waits five
	defer cancel()
	if err := prover.Ready(quick); err != nil {
		key.loaded.Store(false)
		return err
	}
	if key.loaded.Load() {
		return nil
	}
	// A warm-up proof may take longer than a heartbeat, so it goes on for a later one.
	load := key.loads.DoChan("", func() (any, error) {
		_, err := prover.Preload(context.WithoutCancel(ctx), key.kind, key.size)
		key.loaded.Store(err == nil)
		return nil, err
	})
	select {
	case done := <-load:
		return done.Err
	case <-ctx.Done():
		return fmt.Errorf("its key is still loading: %w", ctx.Err())
	}
}

// notePoSt has the next Ready try the key again, unless err is nil or the input's fault.
func (a *Adapter) notePoSt(err error) error {
	if key := a.post.Load(); key != nil && err != nil && !errors.Is(err, engine.ErrBadInput) {
		key.loaded.Store(false)
	}
	return err
}
