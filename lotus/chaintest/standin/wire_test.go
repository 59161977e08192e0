package standin_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/filecoin-project/lotus/api"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/google/uuid"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/lotusworker"
	"github.com/kilnzk/kiln/lotus/chaintest/standin"
)

// An echo is a prover and a storage path whose proofs spell out what was asked.
type echo struct{ filecoin.API }

func spell(values ...any) []byte { return fmt.Appendf(nil, "%+v", values) }

func (echo) Has(sector abi.SectorID, files storiface.SectorFileType) bool {
	return sector.Miner == standin.Actor && files == map[abi.SectorNumber]storiface.SectorFileType{
		1: storiface.FTSealed | storiface.FTCache, abi.MaxSectorNumber: storiface.FTUpdate | storiface.FTUpdateCache,
	}[sector.Number]
}

func (echo) Vanilla(request standin.VanillaRequest) []byte { return spell(request) }
func (echo) Ready(context.Context) error                   { return nil }

func (echo) Preload(_ context.Context, _ filecoin.Kind, size abi.SectorSize) (filecoin.KeyInfo, error) {
	if size != 64<<30 {
		return filecoin.KeyInfo{}, engine.ErrBadKey
	}
	return filecoin.KeyInfo{}, nil
}

func (echo) SealCommitPhase2(_ context.Context, phase1 []byte, sector abi.SectorNumber, miner abi.ActorID) ([]byte, error) {
	if len(phase1) == 0 {
		return nil, engine.ErrBadInput
	}
	return spell(phase1, sector, miner), nil
}

func (echo) GenerateUpdateProofWithVanilla(_ context.Context, proofType abi.RegisteredUpdateProof, key, sealed, unsealed cid.Cid, vanilla [][]byte) ([]byte, error) {
	return spell(proofType, key, sealed, unsealed, vanilla), nil
}

func (echo) GenerateWinningPoStWithVanilla(_ context.Context, proofType abi.RegisteredPoStProof, miner abi.ActorID, randomness abi.PoStRandomness, vanilla [][]byte) ([]proof.PoStProof, error) {
	return []proof.PoStProof{{PoStProof: proofType, ProofBytes: spell(miner, randomness, vanilla)}}, nil
}

func (echo) GenerateSinglePartitionWindowPoStWithVanilla(_ context.Context, proofType abi.RegisteredPoStProof, miner abi.ActorID, randomness abi.PoStRandomness, vanilla [][]byte, partition uint) (*filecoin.PartitionProof, error) {
	return &filecoin.PartitionProof{PoStProof: proofType, ProofBytes: spell(miner, randomness, vanilla, partition)}, nil
}

func TestTheWorkerSpeaksLotussTypes(t *testing.T) {
	miner := standin.New(64<<30, echo{})
	defer miner.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	ended := make(chan error)
	defer func() { cancel(); assert.NoError(t, <-ended) }()
	state := t.TempDir()
	go func() {
		ended <- lotusworker.Run(ctx, lotusworker.Config{
			Prover: echo{}, FindMiner: func() (lotusworker.Endpoint, error) { return lotusworker.ParseEndpoint(miner.APIInfo()) },
			Listen: ":0", Tasks: lotusworker.Tasks(), Jobs: 3, StateDir: state, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		})
	}()

	workers := map[sealtasks.TaskType]api.Worker{}
	for _, task := range []sealtasks.TaskType{sealtasks.TTCommit2, sealtasks.TTProveReplicaUpdate2, sealtasks.TTGenerateWindowPoSt, sealtasks.TTGenerateWinningPoSt} {
		worker, err := miner.Worker(ctx, task)
		require.NoError(t, err)
		workers[task] = worker
		testDescription(ctx, t, worker, task)
	}
	t.Run("Seal", func(t *testing.T) { testSeal(t, miner, workers[sealtasks.TTCommit2]) })
	t.Run("Update", func(t *testing.T) { testUpdate(t, miner, workers[sealtasks.TTProveReplicaUpdate2]) })
	t.Run("PoSts", func(t *testing.T) {
		testPoSts(t, workers[sealtasks.TTGenerateWindowPoSt], workers[sealtasks.TTGenerateWinningPoSt])
	})
}

func testDescription(ctx context.Context, t *testing.T, worker api.Worker, task sealtasks.TaskType) {
	session, err := worker.Session(ctx)
	require.NoError(t, err)
	assert.NotEqual(t, uuid.Nil, session)
	paths, err := worker.Paths(ctx)
	require.NoError(t, err)
	assert.Empty(t, paths)
	info, err := worker.Info(ctx)
	require.NoError(t, err)
	assert.True(t, info.IgnoreResources)
	for sealProof := range storiface.ResourceTable[task] {
		assert.Equal(t, storiface.Resources{MaxParallelism: 1, MaxConcurrent: 3}, info.Resources.ResourceSpec(sealProof, task), sealProof)
	}
}

var (
	sector = storiface.SectorRef{ID: abi.SectorID{Miner: standin.Actor, Number: abi.MaxSectorNumber}, ProofType: abi.RegisteredSealProof_StackedDrg64GiBV1_1_Feat_SyntheticPoRep}
	cids   = []cid.Cid{cid.NewCidV1(cid.FilCommitmentSealed, []byte{0, 1, 1}), cid.NewCidV1(cid.FilCommitmentSealed, []byte{0, 1, 2}), cid.NewCidV1(cid.FilCommitmentUnsealed, []byte{0, 1, 3})}
)

func testSeal(t *testing.T, miner *standin.Miner, worker api.Worker) {
	seal := func(phase1 []byte) ([]byte, error) {
		call, err := worker.SealCommit2(t.Context(), sector, phase1)
		require.NoError(t, err)
		assert.Equal(t, sector.ID, call.Sector)
		return miner.Result(t.Context(), sealtasks.TTCommit2, call)
	}
	got, err := seal([]byte{0xff, 0})
	require.NoError(t, err)
	assert.Equal(t, spell([]byte{0xff, 0}, sector.ID.Number, sector.ID.Miner), got)
	_, err = seal(nil)
	assert.Equal(t, &storiface.CallError{Code: storiface.ErrUnknown, Message: "kiln: " + engine.ErrBadInput.Error()}, err)
}

func testUpdate(t *testing.T, miner *standin.Miner, worker api.Worker) {
	vanilla := [][]byte{{1}, {2, 3}}
	call, err := worker.ProveReplicaUpdate2(t.Context(), sector, cids[0], cids[1], cids[2], vanilla)
	require.NoError(t, err)
	got, err := miner.Result(t.Context(), sealtasks.TTProveReplicaUpdate2, call)
	require.NoError(t, err)
	assert.Equal(t, spell(abi.RegisteredUpdateProof_StackedDrg64GiBV1, cids[0], cids[1], cids[2], vanilla), got)
}

func testPoSts(t *testing.T, window, winning api.Worker) {
	const windowType, winningType = abi.RegisteredPoStProof_StackedDrgWindow64GiBV1_1, abi.RegisteredPoStProof_StackedDrgWinning64GiBV1
	randomness := abi.PoStRandomness{4, 5}
	challenged := []storiface.PostSectorChallenge{
		{SealProof: sector.ProofType, SectorNumber: 1, SealedCID: cids[0], Challenge: []uint64{1<<63 + 1, 0}},
		{SealProof: sector.ProofType, SectorNumber: abi.MaxSectorNumber, SealedCID: cids[1], Challenge: []uint64{7}, Update: true},
	}
	vanilla := func(proofType abi.RegisteredPoStProof, of ...storiface.PostSectorChallenge) (proofs [][]byte) {
		for _, challenge := range of {
			proofs = append(proofs, spell(standin.VanillaRequest{Miner: standin.Actor, Sector: challenge, ProofType: proofType}))
		}
		return proofs
	}

	result, err := window.GenerateWindowPoSt(t.Context(), windowType, standin.Actor, challenged, 9, randomness)
	require.NoError(t, err)
	assert.Equal(t, storiface.WindowPoStResult{
		PoStProofs: proof.PoStProof{PoStProof: windowType, ProofBytes: spell(standin.Actor, randomness, vanilla(windowType, challenged...), 9)},
	}, result)

	proofs, err := winning.GenerateWinningPoSt(t.Context(), winningType, standin.Actor, challenged[1:], randomness)
	require.NoError(t, err)
	assert.Equal(t, []proof.PoStProof{{PoStProof: winningType, ProofBytes: spell(standin.Actor, randomness, vanilla(winningType, challenged[1]))}}, proofs)

	unknown := []storiface.PostSectorChallenge{{SectorNumber: 2, SealedCID: cids[0]}}
	result, err = window.GenerateWindowPoSt(t.Context(), windowType, standin.Actor, unknown, 0, randomness)
	require.NoError(t, err)
	assert.Equal(t, []abi.SectorID{{Miner: standin.Actor, Number: 2}}, result.Skipped)
	_, err = winning.GenerateWinningPoSt(t.Context(), winningType, standin.Actor, unknown, randomness)
	assert.ErrorContains(t, err, "kiln: sector 2: no storage path has its files")
}
