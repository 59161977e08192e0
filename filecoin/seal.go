package filecoin

import (
	"context"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/internal/fil/request"
)

// SealCommitPhase2 returns the proof of a sealed sector. phase1Output is the output of
// SealCommitPhase1: JSON, SupraSeal's bincode, or either in lotus-bench's wrapper.
//
// For non-interactive PoRep it is the SnarkPack aggregate of the sector's circuit proofs,
// which needs the SRS. To aggregate several, see [Verifier.AggregateSealProofs].
func (p *Prover) SealCommitPhase2(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber, minerID abi.ActorID) ([]byte, error) {
	return p.proveRequest(ctx, request.Seal(phase1Output, sectorNum, minerID))
}

// SealCommitPhase2CircuitProofs returns the partitions' proofs of a sealed sector,
// joined and not aggregated, for any seal proof. Having no miner id, it proves and
// verifies them for the replica id in phase1Output.
func (p *Prover) SealCommitPhase2CircuitProofs(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber) ([]byte, error) {
	return p.proveRequest(ctx, request.SealOfAnyMiner(phase1Output, sectorNum))
}

// GenerateUpdateProofWithVanilla returns the proof of a SnapDeals update, given the
// vanilla proof of each partition, in order.
func (p *Prover) GenerateUpdateProofWithVanilla(ctx context.Context, proofType abi.RegisteredUpdateProof, oldSealedCID, newSealedCID, unsealedCID cid.Cid, vanillaProofs [][]byte) ([]byte, error) {
	req, err := request.Update(proofType, oldSealedCID, newSealedCID, unsealedCID, vanillaProofs)
	if err != nil {
		return nil, err
	}
	return p.proveRequest(ctx, req)
}
