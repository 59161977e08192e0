package lotus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
)

// Storage returns inner with its four SNARKs from vanilla proofs made by kiln. All that
// touches a sector's files stays with inner.
//
// Lotus seals a sector again from the start after three errors, so seal and SnapDeals proofs
// wait out every trouble but bad input, and a request that keeps ending a daemon's prover. Lotus
// mines no block while a WinningPoSt is out, so that ends with its epoch.
func (a *Adapter) Storage(inner storiface.Storage) storiface.Storage { return storage{inner, a} }

const epoch = 30 * time.Second

var errLate = fmt.Errorf("kiln has no proof after %v: %w", epoch, context.DeadlineExceeded)

type storage struct {
	storiface.Storage
	adapter *Adapter
}

func (s storage) SealCommit2(ctx context.Context, sector storiface.SectorRef, c1 storiface.Commit1Out) (storiface.Proof, error) {
	return s.adapter.persist(ctx, sector.ID, func() ([]byte, error) {
		return s.adapter.api.SealCommitPhase2(ctx, c1, sector.ID.Number, sector.ID.Miner)
	})
}

func (s storage) ProveReplicaUpdate2(ctx context.Context, sector storiface.SectorRef, sectorKey, newSealed, newUnsealed cid.Cid, vanilla storiface.ReplicaVanillaProofs) (storiface.ReplicaUpdateProof, error) {
	proofType, err := sector.ProofType.RegisteredUpdateProof()
	if err != nil {
		return nil, fmt.Errorf("%w: sector %d: %w", engine.ErrBadInput, sector.ID.Number, err)
	}
	return s.adapter.persist(ctx, sector.ID, func() ([]byte, error) {
		return s.adapter.api.GenerateUpdateProofWithVanilla(ctx, proofType, sectorKey, newSealed, newUnsealed, vanilla)
	})
}

// persist proves until it succeeds, the input is found bad or keeps ending the prover, or the caller
// closes or cancels.
func (a *Adapter) persist(ctx context.Context, sector abi.SectorID, prove func() ([]byte, error)) (proof []byte, err error) {
	crashes := 0
	ended := a.retry(ctx, a.log.With("sector", sector.Number), "a proof failed, and will be tried again", func() error {
		if proof, err = prove(); errors.Is(err, cuzk.ErrKillsProver) {
			crashes++
		}
		if errors.Is(err, engine.ErrBadInput) || errors.Is(err, engine.ErrClosed) || crashes == cuzk.CrashTries {
			return nil
		}
		return err
	})
	return proof, cmp.Or(ended, err)
}

func (s storage) GenerateWinningPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, miner abi.ActorID, randomness abi.PoStRandomness, vanilla [][]byte) ([]proof.PoStProof, error) {
	// Not a deadline, until which a daemon's client would wait for an absent daemon.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(epoch, func() { cancel(errLate) }).Stop()
	proofs, err := s.adapter.api.GenerateWinningPoStWithVanilla(ctx, proofType, miner, randomness, vanilla)
	if err != nil && errors.Is(context.Cause(ctx), errLate) {
		err = errLate
	}
	return proofs, s.adapter.notePoSt(err)
}

// GenerateWindowPoStWithVanilla proves one partition, unlike filecoin-ffi's function of that name.
func (s storage) GenerateWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, miner abi.ActorID, randomness abi.PoStRandomness, vanilla [][]byte, partition int) (proof.PoStProof, error) {
	if partition < 0 {
		return proof.PoStProof{}, fmt.Errorf("%w: the partition index %d is negative", engine.ErrBadInput, partition)
	}
	part, err := s.adapter.api.GenerateSinglePartitionWindowPoStWithVanilla(ctx, proofType, miner, randomness, vanilla, uint(partition))
	if err != nil {
		return proof.PoStProof{}, s.adapter.notePoSt(err)
	}
	return proof.PoStProof(*part), nil
}

// Skipped returns the sectors that a PoSt's error blames, or nil. challenged has the sector of
// each vanilla proof, in the same order. Told of them, Lotus proves the partition again without
// them, where an error alone would lose it the whole deadline.
func Skipped(err error, miner abi.ActorID, challenged []storiface.PostSectorChallenge) []abi.SectorID {
	blamed, ok := errors.AsType[*filecoin.SectorsError](err)
	if !ok || blamed.Total != len(challenged) { // then an index would name another sector
		return nil
	}
	var skipped []abi.SectorID
	for _, bad := range blamed.Bad {
		skipped = append(skipped, abi.SectorID{Miner: miner, Number: challenged[bad.Index].SectorNumber})
	}
	return skipped
}
