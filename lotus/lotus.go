// Package lotus gives Lotus's sealer its SNARKs from kiln, in process or through a daemon.
// It is a module of its own, so that kiln does not depend on Lotus, and it needs no cgo.
// The file lotus.patch puts it into lotus-worker and lotus-miner.
//
// A stock Lotus needs none of this: `kiln lotus-worker` serves it. See docs/nodes.md.
package lotus

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"

	"github.com/kilnzk/kiln/filecoin"
)

// An Adapter is Lotus's Prover and Verifier, and wraps its Storage. It is safe for concurrent use.
type Adapter struct {
	api filecoin.API
	log *slog.Logger
	// pause is between the attempts at something that must not fail.
	pause time.Duration
	// post is set in a PoSt worker.
	post atomic.Pointer[workerKey]
}

var (
	_ storiface.Prover   = (*Adapter)(nil)
	_ storiface.Verifier = (*Adapter)(nil)
)

// New adapts a [filecoin.Prover] or a daemon's client, which stays the caller's to close. It
// logs to the default logger of package slog, which in Lotus is Lotus's.
func New(api filecoin.API) *Adapter {
	return &Adapter{api: api, log: newLogger(), pause: 5 * time.Second}
}

// AggregateSealProofs implements [storiface.Prover].
func (a *Adapter) AggregateSealProofs(info proof.AggregateSealVerifyProofAndInfos, proofs [][]byte) ([]byte, error) {
	return a.api.AggregateSealProofs(context.Background(), info, proofs)
}

// VerifySeal implements [storiface.Verifier].
func (a *Adapter) VerifySeal(info proof.SealVerifyInfo) (bool, error) {
	return a.api.VerifySeal(context.Background(), info)
}

// VerifyAggregateSeals implements [storiface.Verifier].
func (a *Adapter) VerifyAggregateSeals(info proof.AggregateSealVerifyProofAndInfos) (bool, error) {
	return a.api.VerifyAggregateSeals(context.Background(), info)
}

// VerifyReplicaUpdate implements [storiface.Verifier].
func (a *Adapter) VerifyReplicaUpdate(info proof.ReplicaUpdateInfo) (bool, error) {
	return a.api.VerifyUpdateProof(context.Background(), info)
}

// VerifyWinningPoSt implements [storiface.Verifier].
func (a *Adapter) VerifyWinningPoSt(ctx context.Context, info proof.WinningPoStVerifyInfo) (bool, error) {
	info.Randomness = inField(info.Randomness)
	return a.api.VerifyWinningPoSt(ctx, info)
}

// VerifyWindowPoSt implements [storiface.Verifier].
func (a *Adapter) VerifyWindowPoSt(ctx context.Context, info proof.WindowPoStVerifyInfo) (bool, error) {
	info.Randomness = inField(info.Randomness)
	return a.api.VerifyWindowPoSt(ctx, info)
}

// GenerateWinningPoStSectorChallenge implements [storiface.Verifier].
func (*Adapter) GenerateWinningPoStSectorChallenge(_ context.Context, proofType abi.RegisteredPoStProof, miner abi.ActorID, randomness abi.PoStRandomness, eligible uint64) ([]uint64, error) {
	return filecoin.GenerateWinningPoStSectorChallenge(proofType, miner, inField(randomness), eligible)
}

// inField returns a copy of the chain's randomness with the top two bits cleared, which Lotus
// leaves to its verifier. A wrong length is left for the call to report.
func inField(randomness abi.PoStRandomness) abi.PoStRandomness {
	randomness = slices.Clone(randomness)
	if len(randomness) == 32 {
		randomness[31] &= 0x3f
	}
	return randomness
}
