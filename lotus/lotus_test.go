package lotus_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon"
	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/lotus"
)

// A fixture is a statement about sectors that the reference sealed, in Lotus's types.
type fixture struct {
	conformance.Case
	t *testing.T
}

func load(t *testing.T, name string) fixture { return fixture{conformance.CaseNamed(t, name), t} }

func (f fixture) cid(kind fil.CommitmentKind, value conformance.Value) cid.Cid {
	x, err := kind.FromBytes(value[:])
	require.NoError(f.t, err)
	return kind.CID(x)
}

func (f fixture) sector() abi.SectorID {
	return abi.SectorID{Miner: abi.ActorID(f.MinerID), Number: abi.SectorNumber(f.SectorNumber)}
}

// postInfo has the randomness as the chain gives it, with bits that a verifier must clear.
func (f fixture) postInfo(proofs ...proof.PoStProof) proof.WindowPoStVerifyInfo {
	info := proof.WindowPoStVerifyInfo{Randomness: slices.Clone(f.Randomness[:]), Proofs: proofs}
	info.Randomness[31] |= 0xc0
	for _, s := range f.Sectors {
		info.ChallengedSectors = append(info.ChallengedSectors, proof.SectorInfo{SectorNumber: abi.SectorNumber(s.Number), SealedCID: f.cid(fil.Sealed(), s.CommR)})
	}
	return info
}

// keyFolder has the verifying keys of the reference's proofs, and the proving keys of some kinds.
func keyFolder(t *testing.T, proving ...fil.Kind) string {
	dir := t.TempDir()
	for kind, name := range map[fil.Kind]string{
		fil.PoRep: "porep-2KiB-v1_1", fil.Snap: "snap-2KiB", fil.WindowPoSt: "window-post-2KiB-v1-3", fil.WinningPoSt: "winning-post-2KiB",
	} {
		circuit := fil.Circuit{Kind: kind, Size: fil.Size2KiB}
		require.NoError(t, os.WriteFile(filepath.Join(dir, circuit.VerifyingKeyFile()), load(t, name).VerifyingKey(t), 0o600))
		if slices.Contains(proving, kind) {
			compiled, err := circuits.Compile(circuit)
			require.NoError(t, err)
			key, err := groth16.DevelopmentKey(t.Context(), compiled)
			require.NoError(t, err)
			require.NoError(t, key.WriteFile(t.Context(), filepath.Join(dir, circuit.ParamsFile())))
		}
	}
	return dir
}

func newProver(t *testing.T, cfg filecoin.Config) filecoin.API {
	cfg.Engine.Backend = engine.CPU
	prover, err := filecoin.New(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, prover.Close()) })
	return prover
}

// newClient starts a daemon, for which the client waits.
func newClient(t *testing.T, keys string) filecoin.API {
	socket, stopped := filepath.Join(t.TempDir(), "k"), make(chan error)
	go func() {
		stopped <- daemon.Run(t.Context(), daemon.Options{Settings: map[string]string{
			"daemon.listen": socket, "gpus.backend": "cpu", "srs.param_cache": keys, "srs.allow_unpublished_keys": "true",
		}})
	}()
	c, err := client.New(client.Config{Address: socket, AllowUnpublishedKeys: true, KeyDir: keys})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(c.Close(), <-stopped)) })
	return c
}

func verdict(t *testing.T) func(bool, error) bool {
	return func(valid bool, err error) bool {
		t.Helper()
		require.NoError(t, err)
		return valid
	}
}

func TestPoSts(t *testing.T) {
	keys := keyFolder(t, fil.WindowPoSt, fil.WinningPoSt)
	for name, api := range map[string]filecoin.API{"prover": newProver(t, filecoin.Config{KeyDir: keys, AllowUnpublishedKeys: true}), "client": newClient(t, keys)} {
		t.Run(name, func(t *testing.T) {
			testWinningPoSt(t, lotus.New(api))
			testWindowPoSt(t, lotus.New(api))
			testSkipped(t, lotus.New(api))
		})
	}
}

func testWinningPoSt(t *testing.T, adapter *lotus.Adapter) {
	f := load(t, "winning-post-2KiB")
	proofs, err := adapter.Storage(nil).GenerateWinningPoStWithVanilla(t.Context(), 0, 1000, f.Randomness[:], f.Payloads(t))
	require.NoError(t, err)
	info := proof.WinningPoStVerifyInfo(f.postInfo(proofs...))
	assert.True(t, verdict(t)(adapter.VerifyWinningPoSt(t.Context(), info)))
	assert.Equal(t, f.postInfo().Randomness, info.Randomness, "the caller's randomness is left alone")

	got, err := adapter.GenerateWinningPoStSectorChallenge(t.Context(), 0, 1000, info.Randomness, 1<<40)
	require.NoError(t, err)
	want, err := filecoin.GenerateWinningPoStSectorChallenge(0, 1000, f.Randomness[:], 1<<40)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	info.Randomness[0]++
	assert.False(t, verdict(t)(adapter.VerifyWinningPoSt(t.Context(), info)))
	info.Randomness = nil
	_, err = adapter.VerifyWinningPoSt(t.Context(), info)
	assert.ErrorIs(t, err, engine.ErrBadInput)
}

func testWindowPoSt(t *testing.T, adapter *lotus.Adapter) {
	f := load(t, "window-post-2KiB-v1-3") // whose challenges depend on the partition
	whole := proof.PoStProof{PoStProof: abi.RegisteredPoStProof(f.RegisteredProof)}
	for index, vanilla := range slices.Collect(slices.Chunk(f.Payloads(t), 2)) {
		part, err := adapter.Storage(nil).GenerateWindowPoStWithVanilla(t.Context(), whole.PoStProof, 1000, f.Randomness[:], vanilla, index)
		require.NoError(t, err)
		require.Equal(t, whole.PoStProof, part.PoStProof)
		whole.ProofBytes = append(whole.ProofBytes, part.ProofBytes...)
	}
	assert.True(t, verdict(t)(adapter.VerifyWindowPoSt(t.Context(), f.postInfo(whole))))
}

func testSkipped(t *testing.T, adapter *lotus.Adapter) {
	f := load(t, "window-post-2KiB-v1_1-2")
	var challenged []storiface.PostSectorChallenge
	for _, s := range f.Sectors {
		challenged = append(challenged, storiface.PostSectorChallenge{SectorNumber: abi.SectorNumber(s.Number)})
	}
	fail := func(randomness []byte, vanilla [][]byte, partition int) error {
		_, err := adapter.Storage(nil).GenerateWindowPoStWithVanilla(t.Context(), abi.RegisteredPoStProof(f.RegisteredProof), 1000, randomness, vanilla, partition)
		require.ErrorIs(t, err, engine.ErrBadInput)
		return err
	}
	sound := f.Payloads(t)
	err := fail(f.Randomness[:], [][]byte{sound[0], []byte("unreadable")}, 0)
	assert.Equal(t, []abi.SectorID{{Miner: 1000, Number: challenged[1].SectorNumber}}, lotus.Skipped(err, 1000, challenged))
	assert.Nil(t, lotus.Skipped(err, 1000, challenged[:1]))
	assert.Nil(t, lotus.Skipped(fail(make([]byte, 32), sound, 0), 1000, challenged), "a wrong randomness is no sector's fault")
	assert.Nil(t, lotus.Skipped(fail(f.Randomness[:], sound, -1), 1000, challenged))
	assert.Nil(t, lotus.Skipped(nil, 1000, challenged))
}

// A referenceProofs saves the minutes that a CPU takes to prove a seal or an update. It gives the
// reference's proof if the real call gets as far as the proving key, which is missing.
type referenceProofs struct {
	filecoin.API
	t *testing.T
}

func (r referenceProofs) answer(name string, err error) ([]byte, error) {
	if errors.Is(err, os.ErrNotExist) {
		return load(r.t, name).Proof(r.t), nil
	}
	return nil, err
}

func (r referenceProofs) SealCommitPhase2(ctx context.Context, c1 []byte, sector abi.SectorNumber, miner abi.ActorID) ([]byte, error) {
	_, err := r.API.SealCommitPhase2(ctx, c1, sector, miner)
	return r.answer("porep-2KiB-v1_1", err)
}

func (r referenceProofs) GenerateUpdateProofWithVanilla(ctx context.Context, proofType abi.RegisteredUpdateProof, key, sealed, unsealed cid.Cid, vanilla [][]byte) ([]byte, error) {
	_, err := r.API.GenerateUpdateProofWithVanilla(ctx, proofType, key, sealed, unsealed, vanilla)
	return r.answer("snap-2KiB", err)
}

func TestSealsAndUpdates(t *testing.T) {
	keys := keyFolder(t)
	for name, api := range map[string]filecoin.API{"prover": newProver(t, filecoin.Config{KeyDir: keys, AllowUnpublishedKeys: true}), "client": newClient(t, keys)} {
		t.Run(name, func(t *testing.T) {
			adapter := lotus.New(referenceProofs{api, t})
			testSeal(t, adapter)
			testUpdate(t, adapter)
		})
	}
}

func (f fixture) sealInfo(joined []byte) proof.SealVerifyInfo {
	return proof.SealVerifyInfo{
		SealProof: abi.RegisteredSealProof(f.RegisteredProof), SectorID: f.sector(), Proof: joined,
		Randomness: f.Ticket[:], InteractiveRandomness: f.Seed[:], SealedCID: f.cid(fil.Sealed(), f.CommR), UnsealedCID: f.cid(fil.Unsealed(), f.CommD),
	}
}

func testSeal(t *testing.T, adapter *lotus.Adapter) {
	f := load(t, "porep-2KiB-v1_1")
	sector := storiface.SectorRef{ID: f.sector(), ProofType: abi.RegisteredSealProof(f.RegisteredProof)}
	joined, err := adapter.Storage(nil).SealCommit2(t.Context(), sector, f.File(t))
	require.NoError(t, err)
	info := f.sealInfo(joined)
	assert.True(t, verdict(t)(adapter.VerifySeal(info)))

	info.Number++
	assert.False(t, verdict(t)(adapter.VerifySeal(info)))
	sector.ID.Miner++
	_, err = adapter.Storage(nil).SealCommit2(t.Context(), sector, f.File(t))
	assert.ErrorIs(t, err, engine.ErrBadInput)
}

func TestAggregates(t *testing.T) {
	sealProof := fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}.Usual()
	batch, err := simulate.Batch(t.Context(), simulate.Spec{Proof: sealProof, MinerID: 1000, Sectors: 2})
	require.NoError(t, err)
	srs, err := snarkpack.DevelopmentFile(t.Context(), 16)
	require.NoError(t, err)
	keys := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(keys, params.SRSFile), srs, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(keys, sealProof.VerifyingKeyFile()), batch.Key.Bytes(), 0o600))
	adapter, info := lotus.New(newProver(t, filecoin.Config{KeyDir: keys, AllowUnpublishedKeys: true})), batch.Info

	info.Proof, err = adapter.AggregateSealProofs(info, batch.Proofs)
	require.NoError(t, err)
	assert.True(t, verdict(t)(adapter.VerifyAggregateSeals(info)))
	info.Infos[1].Number++
	assert.False(t, verdict(t)(adapter.VerifyAggregateSeals(info)))
}

func testUpdate(t *testing.T, adapter *lotus.Adapter) {
	f := load(t, "snap-2KiB")
	info := proof.ReplicaUpdateInfo{
		OldSealedSectorCID: f.cid(fil.Sealed(), f.CommROld), NewSealedSectorCID: f.cid(fil.Sealed(), f.CommRNew), NewUnsealedSectorCID: f.cid(fil.Unsealed(), f.CommDNew),
	}
	prove := func(sealProof abi.RegisteredSealProof) ([]byte, error) {
		return adapter.Storage(nil).ProveReplicaUpdate2(t.Context(), storiface.SectorRef{ProofType: sealProof},
			info.OldSealedSectorCID, info.NewSealedSectorCID, info.NewUnsealedSectorCID, f.Payloads(t))
	}
	var err error
	info.Proof, err = prove(abi.RegisteredSealProof_StackedDrg2KiBV1_1_Feat_SyntheticPoRep)
	require.NoError(t, err)
	assert.True(t, verdict(t)(adapter.VerifyReplicaUpdate(info)))
	for _, other := range []abi.RegisteredSealProof{abi.RegisteredSealProof_StackedDrg32GiBV1_1, 99} {
		_, err = prove(other)
		assert.ErrorIs(t, err, engine.ErrBadInput)
	}
}

// A sectorFiles is the part of Lotus's storage that is not kiln's.
type sectorFiles struct{ storiface.Storage }

func (sectorFiles) FinalizeSector(context.Context, storiface.SectorRef) error {
	return os.ErrPermission
}

func TestOtherCallsReachTheInnerStorage(t *testing.T) {
	assert.ErrorIs(t, lotus.New(nil).Storage(sectorFiles{}).FinalizeSector(t.Context(), storiface.NoSectorRef), os.ErrPermission)
}
