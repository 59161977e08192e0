package filecoin_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/task"
)

func newProver(t *testing.T, cfg filecoin.Config) *filecoin.Prover {
	t.Helper()
	cfg.Engine.Backend = engine.CPU
	p, err := filecoin.New(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return p
}

// A fixture is a sector that the reference sealed, in a node's types.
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

// forged returns a verifier, and a proof of the fixture that it should accept.
func (f fixture) forged() (*filecoin.Verifier, []byte) {
	parsed, err := task.Parse(f.t.Context(), task.Request{Payloads: f.Payloads(f.t), Randomness: f.Randomness[:]})
	require.NoError(f.t, err)
	dir := f.t.TempDir()
	v, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(f.t, err)
	return v, forge(f.t, dir, parsed)
}

func (f fixture) sealInfo(joined []byte) proof.SealVerifyInfo {
	return proof.SealVerifyInfo{
		SealProof:             abi.RegisteredSealProof(f.RegisteredProof),
		SectorID:              abi.SectorID{Miner: abi.ActorID(f.MinerID), Number: abi.SectorNumber(f.SectorNumber)},
		Randomness:            f.Ticket[:],
		InteractiveRandomness: f.Seed[:],
		Proof:                 joined,
		SealedCID:             f.cid(fil.Sealed(), f.CommR),
		UnsealedCID:           f.cid(fil.Unsealed(), f.CommD),
	}
}

func (f fixture) updateInfo(joined []byte) proof.ReplicaUpdateInfo {
	return proof.ReplicaUpdateInfo{
		UpdateProofType:      abi.RegisteredUpdateProof(f.RegisteredProof),
		OldSealedSectorCID:   f.cid(fil.Sealed(), f.CommROld),
		NewSealedSectorCID:   f.cid(fil.Sealed(), f.CommRNew),
		NewUnsealedSectorCID: f.cid(fil.Unsealed(), f.CommDNew),
		Proof:                joined,
	}
}

func (f fixture) postInfo(joined []byte) proof.WindowPoStVerifyInfo {
	info := proof.WindowPoStVerifyInfo{
		Randomness: f.Randomness[:],
		Proofs:     []proof.PoStProof{{PoStProof: abi.RegisteredPoStProof(f.RegisteredProof), ProofBytes: joined}},
	}
	for _, s := range f.Sectors {
		sector := proof.SectorInfo{SectorNumber: abi.SectorNumber(s.Number), SealedCID: f.cid(fil.Sealed(), s.CommR)}
		info.ChallengedSectors = append(info.ChallengedSectors, sector)
	}
	return info
}

// The verdicts of checkVerdicts.
const (
	accepted = "accepted"
	rejected = "rejected"
)

type verdictCase[Info any] struct {
	edit func(*Info)
	want string // accepted, rejected, or part of the error
}

func checkVerdicts[Info any](t *testing.T, verify func(context.Context, Info) (bool, error), fresh func() Info, cases []verdictCase[Info]) {
	t.Helper()
	for i, c := range append(cases, verdictCase[Info]{func(*Info) {}, accepted}) {
		info := fresh()
		c.edit(&info)
		valid, err := verify(t.Context(), info)
		assert.Equal(t, c.want == accepted, valid, "case %d", i)
		if c.want == accepted || c.want == rejected {
			assert.NoError(t, err, "case %d", i)
		} else {
			assert.ErrorContains(t, err, c.want)
		}
	}
}

func TestVerifySeal(t *testing.T) {
	type info = proof.SealVerifyInfo
	for _, name := range []string{"porep-2KiB-v1", "porep-2KiB-v1_1", "porep-2KiB-synthetic"} {
		f := load(t, name)
		v, joined := f.forged()
		checkVerdicts(t, v.VerifySeal, func() info { return f.sealInfo(joined) }, []verdictCase[info]{
			{func(i *info) { i.Miner++ }, rejected},
			{func(i *info) { i.Number++ }, rejected},
			{func(i *info) { i.SealProof = (i.SealProof + 5) % 15 }, rejected},
			{func(i *info) { i.InteractiveRandomness = abi.InteractiveSealRandomness(i.Randomness) }, rejected},
			{func(i *info) { i.Proof = nil }, rejected},
			{func(i *info) { i.Proof = make([]byte, len(joined)) }, rejected},
			{func(i *info) { i.Proof = slices.Concat(joined, joined) }, rejected},
			{func(i *info) { i.SealedCID = i.UnsealedCID }, "is not a sealed CID"},
			{func(i *info) { i.UnsealedCID = cid.Undef }, "UnsealedCID: the CID is undefined"},
			{func(i *info) { i.Randomness = nil }, "Randomness: has 0 bytes"},
			{func(i *info) { i.SealProof = 20 }, "SealProof: registered proof 20"},
			{func(i *info) { i.SealProof = 15 }, "no SRS to aggregate with"},
			{func(i *info) { i.SealProof = 8 }, "no key for 32GiB porep"},
		})
	}
}

func TestVerifyUpdateProof(t *testing.T) {
	type info = proof.ReplicaUpdateInfo
	f := load(t, "snap-2KiB")
	v, joined := f.forged()
	checkVerdicts(t, v.VerifyUpdateProof, func() info { return f.updateInfo(joined) }, []verdictCase[info]{
		{func(i *info) { i.OldSealedSectorCID, i.NewSealedSectorCID = i.NewSealedSectorCID, i.OldSealedSectorCID }, rejected},
		{func(i *info) { i.NewUnsealedSectorCID = i.NewSealedSectorCID }, "is not an unsealed CID"},
		{func(i *info) { i.UpdateProofType = 5 }, "those are 0 to 4"},
	})
}

func TestVerifyWindowPoSt(t *testing.T) {
	type info = proof.WindowPoStVerifyInfo
	f := load(t, "window-post-2KiB-v1-3")
	v, joined := f.forged()
	checkVerdicts(t, v.VerifyWindowPoSt, func() info { return f.postInfo(joined) }, []verdictCase[info]{
		{func(i *info) { slices.Reverse(i.ChallengedSectors) }, accepted},
		{func(i *info) { i.ChallengedSectors = append(i.ChallengedSectors, i.ChallengedSectors[:2]...) }, accepted},
		{func(i *info) { i.ChallengedSectors = i.ChallengedSectors[:2] }, rejected},
		{func(i *info) { i.Proofs[0].PoStProof += 5 }, rejected},
		{func(i *info) { i.Proofs[0].ProofBytes = slices.Concat(joined[192:], joined[:192]) }, rejected},
		{func(i *info) { i.Randomness = make([]byte, 32) }, rejected},
		{func(i *info) { i.Randomness = bytes.Repeat([]byte{0xff}, 32) }, "clear the top two bits"},
		{func(i *info) { i.ChallengedSectors[1].SectorNumber = i.ChallengedSectors[0].SectorNumber }, "two different sealed CIDs"},
		{func(i *info) { i.ChallengedSectors = nil }, "is empty"},
		{func(i *info) { i.Proofs = nil }, "one entry in Proofs"},
	})
}

func TestVerifyWinningPoSt(t *testing.T) {
	type info = proof.WinningPoStVerifyInfo
	f := load(t, "winning-post-2KiB")
	v, joined := f.forged()
	checkVerdicts(t, v.VerifyWinningPoSt, func() info { return info(f.postInfo(joined)) }, []verdictCase[info]{
		{func(i *info) { i.ChallengedSectors[0].SealProof = 15 }, accepted},
		{func(i *info) { i.ChallengedSectors[0].SectorNumber++ }, rejected},
		{func(i *info) { i.ChallengedSectors[0].SealProof = -1 }, "registered proof -1"},
		{func(i *info) {
			i.ChallengedSectors = append(i.ChallengedSectors, proof.SectorInfo{SectorNumber: 1 << 40, SealedCID: i.ChallengedSectors[0].SealedCID})
		}, "one sector, not 2"},
	})
}

// Proof type 5 makes the challenges depend on the partition index.
func TestWindowPoStByPartitions(t *testing.T) {
	var log bytes.Buffer
	p := newProver(t, filecoin.Config{InsecureDevelopmentKeys: true, Engine: engine.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}})
	f := load(t, "window-post-2KiB-v1-3")
	proofType := abi.RegisteredPoStProof(f.RegisteredProof)

	var parts []filecoin.PartitionProof
	for sectors := range slices.Chunk(f.Payloads(t), 2) {
		part, err := p.GenerateSinglePartitionWindowPoStWithVanilla(t.Context(), proofType, 1000, f.Randomness[:], sectors, uint(len(parts)))
		require.NoError(t, err)
		parts = append(parts, *part)
	}
	merged, err := p.MergeWindowPoStPartitionProofs(t.Context(), proofType, parts)
	require.NoError(t, err)
	assert.Equal(t, proofType, merged.PoStProof)
	valid, err := p.VerifyWindowPoSt(t.Context(), f.postInfo(merged.ProofBytes))
	require.NoError(t, err)
	assert.True(t, valid)

	key, err := p.Preload(t.Context(), filecoin.WindowPoSt, 2048)
	require.NoError(t, err)
	assert.Equal(t, filecoin.KeyInfo{Insecure: true}, key)
	require.NoError(t, p.Close())
	assert.Equal(t, 2, bytes.Count(log.Bytes(), []byte("insecure development key")), "once for proving, once for verifying")
}

func TestANodeWatchesAndSteersTheProver(t *testing.T) {
	events := make(chan engine.Event, 1024)
	p := newProver(t, filecoin.Config{InsecureDevelopmentKeys: true, Engine: engine.Config{OnEvent: func(e engine.Event) {
		if e.Kind == engine.JobEnd {
			events <- e
		}
	}}})
	ctx, f := t.Context(), load(t, "window-post-2KiB-v1_1-1")
	prove := func(p *filecoin.Prover) error {
		_, err := p.GenerateWindowPoStWithVanilla(ctx, abi.RegisteredPoStProof(f.RegisteredProof), 1000, f.Randomness[:], f.Payloads(t))
		return err
	}
	var took []engine.Timings
	opts := filecoin.CallOptions{ID: "deadline-7", Tag: 7, Due: time.Now(), OnProved: func(t engine.Timings) { took = append(took, t) }}
	require.NoError(t, prove(p.With(opts)), "a due time that has passed ends nothing")
	end, status := <-events, p.Status()
	assert.Equal(t, []any{"deadline-7", 7, "wpost-2k"}, []any{end.Job, end.Tag, end.Key})
	assert.EqualValues(t, 1, status.Counters.DeadlinesAtRisk)
	require.Len(t, status.Keys, 1)
	assert.Equal(t, filecoin.WindowPoSt.KeyName(2048), status.Keys[0].Name)

	stuck := make(chan struct{})
	defer close(stuck)
	require.NoError(t, prove(p.With(filecoin.CallOptions{OnProved: func(engine.Timings) { <-stuck }})), "an OnProved that blocks loses no proof")

	opts.Priority = new(engine.PriorityCritical + 1)
	require.ErrorContains(t, prove(p.With(opts)), "unknown priority")
	require.Len(t, took, 1, "a failure has no timings")
	assert.Equal(t, end.Elapsed, took[0].Total)

	freed, wasLoaded, err := p.Evict(ctx, filecoin.WindowPoSt, 2048)
	require.NoError(t, err)
	assert.True(t, wasLoaded)
	assert.Equal(t, status.Keys[0].HostBytes+status.Keys[0].DeviceBytes, freed)
	assert.Empty(t, p.Status().Keys)
	_, _, err = p.Evict(ctx, filecoin.WindowPoSt, 1000)
	require.ErrorIs(t, err, engine.ErrBadInput)
	assert.Empty(t, filecoin.WindowPoSt.KeyName(1000))

	require.NoError(t, p.Shutdown(ctx))
	assert.ErrorIs(t, prove(p), engine.ErrClosed, "and p has none of the options of its views")
}

// With an empty key folder, a call that gets as far as the key had good input.
func TestCallsValidateBeforeTheyNeedAKey(t *testing.T) {
	ctx, p := t.Context(), newProver(t, filecoin.Config{KeyDir: t.TempDir()})
	seal, ni, update, winning := load(t, "porep-2KiB-v1_1"), load(t, "porep-2KiB-ni"), load(t, "snap-2KiB"), load(t, "winning-post-2KiB")
	id, u := seal.sealInfo(nil).SectorID, update.updateInfo(nil)
	niID, miner := ni.sealInfo(nil).SectorID, abi.ActorID(1000)
	failure := func(_ any, err error) error { return err }
	for class, results := range map[error][]error{
		fs.ErrNotExist: {
			failure(p.SealCommitPhase2(ctx, seal.File(t), id.Number, id.Miner)),
			failure(p.SealCommitPhase2(ctx, ni.File(t), niID.Number, niID.Miner)),
			failure(p.SealCommitPhase2CircuitProofs(ctx, ni.File(t), niID.Number)),
			failure(p.GenerateUpdateProofWithVanilla(ctx, u.UpdateProofType, u.OldSealedSectorCID, u.NewSealedSectorCID, u.NewUnsealedSectorCID, update.Payloads(t))),
			failure(p.GenerateWinningPoStWithVanilla(ctx, 0, miner, winning.Randomness[:], winning.Payloads(t))),
			failure(p.Preload(ctx, filecoin.Seal, 32<<30)),
		},
		engine.ErrBadInput: {
			failure(p.SealCommitPhase2(ctx, seal.File(t), id.Number, id.Miner+1)),
			failure(p.SealCommitPhase2(ctx, nil, id.Number, id.Miner)),
			failure(p.GenerateUpdateProofWithVanilla(ctx, u.UpdateProofType, u.NewSealedSectorCID, u.OldSealedSectorCID, u.NewUnsealedSectorCID, update.Payloads(t))),
			failure(p.GenerateUpdateProofWithVanilla(ctx, 3, u.OldSealedSectorCID, u.NewSealedSectorCID, u.NewUnsealedSectorCID, update.Payloads(t))),
			failure(p.GenerateWinningPoStWithVanilla(ctx, 0, miner, nil, winning.Payloads(t))),
			failure(p.GenerateWinningPoStWithVanilla(ctx, 0, miner, make([]byte, 32), winning.Payloads(t))),
			failure(p.GenerateWindowPoStWithVanilla(ctx, 10, miner, make([]byte, 32), nil)),
			failure(p.MergeWindowPoStPartitionProofs(ctx, 10, nil)),
			failure(p.MergeWindowPoStPartitionProofs(ctx, 10, []filecoin.PartitionProof{{PoStProof: 10, ProofBytes: make([]byte, 191)}})),
			failure(p.Preload(ctx, filecoin.Seal, 1<<30)),
			failure(p.Preload(ctx, 0, 2048)),
		},
	} {
		for i, err := range results {
			assert.ErrorIs(t, err, class, "call %d", i)
		}
	}
}

func TestKeyPolicy(t *testing.T) {
	f, dir := load(t, "snap-2KiB"), t.TempDir()
	parsed, err := task.Parse(t.Context(), task.Request{Payloads: f.Payloads(t)})
	require.NoError(t, err)
	info := f.updateInfo(forge(t, dir, parsed))
	t.Setenv("FIL_PROOFS_PARAMETER_CACHE", dir)

	var log bytes.Buffer
	lenient, err := filecoin.NewVerifier(filecoin.Config{AllowUnpublishedKeys: true, Engine: engine.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}})
	require.NoError(t, err)
	valid, err := lenient.VerifyUpdateProof(t.Context(), info)
	require.NoError(t, err)
	assert.True(t, valid)
	assert.Contains(t, log.String(), "not the key that Filecoin published")

	for _, cfg := range []filecoin.Config{{}, {KeyDir: dir}, {PublishedKeysOnly: true}} {
		strict, err := filecoin.NewVerifier(cfg)
		require.NoError(t, err)
		valid, err = strict.VerifyUpdateProof(t.Context(), info)
		assert.False(t, valid)
		require.ErrorIs(t, err, engine.ErrBadKey)
		require.ErrorIs(t, err, filecoin.ErrUnpublishedKey)
		require.ErrorContains(t, err, "kiln params fetch")
	}
	for _, cfg := range []filecoin.Config{{InsecureDevelopmentKeys: true}, {AllowUnpublishedKeys: true}} {
		cfg.PublishedKeysOnly = true
		_, err = filecoin.NewVerifier(cfg)
		require.ErrorContains(t, err, "one or the other")
	}
}

func TestAnEmptyProofClaimsNoSector(t *testing.T) {
	p, err := filecoin.New(t.Context(), filecoin.Config{Engine: engine.Config{Backend: engine.CPU}})
	require.NoError(t, err)
	defer p.Close()
	c := conformance.CaseNamed(t, "window-post-2KiB-v1_1-1")
	_, err = p.GenerateWindowPoStWithVanilla(t.Context(), abi.RegisteredPoStProof(c.RegisteredProof), 1000, c.Randomness[:], append(c.Payloads(t), nil))
	sectors, ok := errors.AsType[*filecoin.SectorsError](err)
	require.True(t, ok, err)
	require.Len(t, sectors.Bad, 1)
	assert.Equal(t, 1, sectors.Bad[0].Index)
	assert.Equal(t, filecoin.UnknownSector, sectors.Bad[0].Number)
	assert.ErrorContains(t, err, "sectors; proof 1: is empty")
}
