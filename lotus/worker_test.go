package lotus

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/ipfs/go-cid"
	logging "github.com/ipfs/go-log/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
)

// A troubled is a prover whose calls fail as it is told.
type troubled struct {
	filecoin.API
	mu                sync.Mutex
	ready, key, proof error
	warmUp            time.Duration
}

func (p *troubled) set(fault *error, to error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*fault = to
}

func (p *troubled) get(fault *error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *fault
}

func (p *troubled) Ready(context.Context) error { return p.get(&p.ready) }

func (p *troubled) Preload(ctx context.Context, _ filecoin.Kind, _ abi.SectorSize) (filecoin.KeyInfo, error) {
	select {
	case <-time.After(p.warmUp):
		return filecoin.KeyInfo{}, p.get(&p.key)
	case <-ctx.Done():
		return filecoin.KeyInfo{}, ctx.Err()
	}
}

func (p *troubled) SealCommitPhase2(context.Context, []byte, abi.SectorNumber, abi.ActorID) ([]byte, error) {
	return nil, p.get(&p.proof)
}

func (p *troubled) GenerateUpdateProofWithVanilla(context.Context, abi.RegisteredUpdateProof, cid.Cid, cid.Cid, cid.Cid, [][]byte) ([]byte, error) {
	return nil, p.get(&p.proof)
}

func (p *troubled) GenerateWinningPoStWithVanilla(ctx context.Context, _ abi.RegisteredPoStProof, _ abi.ActorID, _ abi.PoStRandomness, _ [][]byte) ([]proof.PoStProof, error) {
	if err := p.get(&p.proof); err != nil {
		return nil, err
	}
	if _, set := ctx.Deadline(); set {
		return nil, errors.New("a deadline would keep a daemon's client from giving up sooner")
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func logged(api filecoin.API) (*Adapter, *bytes.Buffer) {
	adapter, log := New(api), new(bytes.Buffer)
	adapter.log = slog.New(slog.NewTextHandler(log, nil))
	return adapter, log
}

func TestSealWorkWaitsOutEveryTroubleButBadInput(t *testing.T) {
	for name, prove := range map[string]func(context.Context, storiface.Storage) ([]byte, error){
		"seal": func(ctx context.Context, s storiface.Storage) ([]byte, error) {
			return s.SealCommit2(ctx, storiface.SectorRef{}, nil)
		},
		"update": func(ctx context.Context, s storiface.Storage) ([]byte, error) {
			return s.ProveReplicaUpdate2(ctx, storiface.SectorRef{ProofType: 5}, cid.Undef, cid.Undef, cid.Undef, nil)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			prover := new(troubled)
			adapter, log := logged(prover)
			troubles := []error{engine.ErrOverloaded, engine.ErrBadKey, engine.ErrNoDevice, engine.ErrOutOfMemory}
			for _, last := range []error{nil, engine.ErrBadInput, engine.ErrClosed} {
				prover.set(&prover.proof, troubles[0])
				go func() {
					for _, next := range append(troubles[1:], last) {
						time.Sleep(time.Hour)
						prover.set(&prover.proof, next)
					}
				}()
				_, err := prove(t.Context(), adapter.Storage(nil))
				assert.Equal(t, last, err, name)
			}
			for _, trouble := range troubles {
				assert.Equal(t, 3, bytes.Count(log.Bytes(), []byte(trouble.Error())), trouble)
			}

			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			prover.set(&prover.proof, cuzk.ErrKillsProver)
			_, err := prove(ctx, adapter.Storage(nil))
			assert.ErrorIs(t, err, cuzk.ErrKillsProver)

			prover.set(&prover.proof, engine.ErrBadKey)
			_, err = prove(ctx, adapter.Storage(nil))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
	}
}

func TestAWinningPoStEndsWithItsEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := New(new(troubled)).Storage(nil).GenerateWinningPoStWithVanilla(t.Context(), 0, 0, nil, nil)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, epoch, time.Since(start))
	})
}

func TestAPoStWorkerIsReadyOnlyWhileItCanProve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		prover := &troubled{ready: errors.New("no such socket"), key: errors.New("no such key")}
		adapter, log := logged(prover)
		start := time.Now()
		time.AfterFunc(time.Minute, func() { prover.set(&prover.ready, nil) })
		time.AfterFunc(time.Hour, func() { prover.set(&prover.key, nil) })
		adapter.Prepare(t.Context(), []sealtasks.TaskType{sealtasks.TTGenerateWinningPoSt}, 32<<30)
		assert.GreaterOrEqual(t, time.Since(start), time.Hour)
		assert.Regexp(t, `(?s)no such socket.*no such key.*kiln is ready`, log.String())
		assert.NoError(t, adapter.Ready(t.Context()))

		prover.set(&prover.ready, engine.ErrNoDevice)
		assert.ErrorIs(t, adapter.Ready(t.Context()), engine.ErrNoDevice)
		prover.set(&prover.ready, nil)
		assert.NoError(t, adapter.Ready(t.Context()))

		prover.set(&prover.key, engine.ErrBadKey)
		prover.set(&prover.proof, engine.ErrBadKey)
		_, err := adapter.Storage(nil).GenerateWinningPoStWithVanilla(t.Context(), 0, 0, nil, nil)
		assert.ErrorIs(t, err, engine.ErrBadKey)
		assert.ErrorIs(t, adapter.Ready(t.Context()), engine.ErrBadKey)
	})
}

func TestAPoStWorkerComesBackThoughItsWarmUpOutlastsAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		adapter, _ := logged(&troubled{warmUp: 20 * time.Second, proof: context.Canceled})
		adapter.Prepare(t.Context(), []sealtasks.TaskType{sealtasks.TTGenerateWinningPoSt}, 32<<30)
		_, err := adapter.Storage(nil).GenerateWinningPoStWithVanilla(t.Context(), 0, 0, nil, nil)
		require.Error(t, err)
		for range 3 {
			heartbeat, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			err = adapter.Ready(heartbeat)
			cancel()
			time.Sleep(10 * time.Second)
		}
		assert.NoError(t, err)
	})
}

func TestASealingWorkerGoesOnWithoutKiln(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		adapter, log := logged(&troubled{ready: errors.New("no such socket")})
		adapter.Prepare(t.Context(), []sealtasks.TaskType{sealtasks.TTPreCommit1, sealtasks.TTCommit2}, 32<<30)
		synctest.Wait()
		assert.Contains(t, log.String(), `task=C2 error="no such socket"`)
		assert.NoError(t, adapter.Ready(t.Context()))
	})
}

func TestCausesReachLotussLog(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(logging.SlogHandler())) // as Lotus does
	pipe := logging.NewPipeReader()
	defer pipe.Close()
	go newLogger().Error("failed", "error", errors.New("the cause"))
	line := make([]byte, 1<<10)
	n, err := pipe.Read(line)
	require.NoError(t, err)
	assert.Contains(t, string(line[:n]), `"error":"the cause"`)
}

func TestASmallHostTakesTheWorkWithoutSettings(t *testing.T) {
	settings := map[string]string{"C2_32G_MIN_MEMORY": "200000000000", "C2_32G_GPU_UTILIZATION": "1", "PR2_MAX_CONCURRENT": "16"}
	table, err := storiface.ParseResourceEnv(func(key, _ string) (string, bool) {
		value, found := settings[key]
		return value, found
	})
	require.NoError(t, err)
	SetResources(table)

	const cores, cards, sealProof = 16, 1, abi.RegisteredSealProof_StackedDrg32GiBV1_1
	asked := func(r storiface.Resources) uint64 { return max(r.MinMemory, r.MaxMemory) + r.BaseMinMemory }
	for task := range kinds {
		require.NotEmpty(t, table[task])
		for _, r := range table[task] {
			assert.LessOrEqual(t, asked(r), uint64(1<<30), task)
			assert.EqualValues(t, 1, r.Threads(cores, cards), task)
			assert.Zero(t, r.GPUUtilization, task)
		}
	}
	assert.Equal(t, defaultConcurrent, table[sealtasks.TTCommit2][sealProof].MaxConcurrent)
	assert.Equal(t, 16, table[sealtasks.TTProveReplicaUpdate2][sealProof].MaxConcurrent)
	assert.Equal(t, storiface.ResourceTable[sealtasks.TTPreCommit2], table[sealtasks.TTPreCommit2])
	assert.EqualValues(t, 182<<30, asked(storiface.ResourceTable[sealtasks.TTCommit2][sealProof]))
}
