package filecoin

import (
	"context"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"
)

// API is a node's SNARK calls, wherever the cards are. A [*Prover] makes the proofs in this
// process, and a Client of package daemon/client has a daemon make them, with the same
// results and errors. [Prover] and [Verifier] document the methods.
type API interface {
	SealCommitPhase2(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber, minerID abi.ActorID) ([]byte, error)
	SealCommitPhase2CircuitProofs(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber) ([]byte, error)
	GenerateUpdateProofWithVanilla(ctx context.Context, proofType abi.RegisteredUpdateProof, oldSealedCID, newSealedCID, unsealedCID cid.Cid, vanillaProofs [][]byte) ([]byte, error)
	GenerateWinningPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error)
	GenerateWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error)
	GenerateSinglePartitionWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte, partitionIndex uint) (*PartitionProof, error)
	MergeWindowPoStPartitionProofs(ctx context.Context, proofType abi.RegisteredPoStProof, partitionProofs []PartitionProof) (*proof.PoStProof, error)
	AggregateSealProofs(ctx context.Context, info proof.AggregateSealVerifyProofAndInfos, proofs [][]byte) ([]byte, error)

	VerifySeal(ctx context.Context, info proof.SealVerifyInfo) (bool, error)
	VerifyAggregateSeals(ctx context.Context, info proof.AggregateSealVerifyProofAndInfos) (bool, error)
	VerifyUpdateProof(ctx context.Context, info proof.ReplicaUpdateInfo) (bool, error)
	VerifyWindowPoSt(ctx context.Context, info proof.WindowPoStVerifyInfo) (bool, error)
	VerifyWinningPoSt(ctx context.Context, info proof.WinningPoStVerifyInfo) (bool, error)

	Close() error
}

var _ API = (*Prover)(nil)
