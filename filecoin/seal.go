package filecoin

import (
	"cmp"
	"context"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// SealCommitPhase2 returns the proof of a sealed sector. phase1Output is the output of
// SealCommitPhase1: JSON, SupraSeal's bincode, or either in lotus-bench's wrapper.
//
// For non-interactive PoRep the chain takes a SnarkPack aggregate, and the error is
// [errors.ErrUnsupported]; see [Prover.SealCommitPhase2CircuitProofs].
func (p *Prover) SealCommitPhase2(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber, minerID abi.ActorID) ([]byte, error) {
	req := sealRequest(phase1Output, sectorNum)
	req.MinerID = new(uint64(minerID))
	t, err := task.Parse(ctx, req)
	if err != nil {
		return nil, err
	}
	if t.Proof.NonInteractive() {
		return nil, aggregateUnsupported("call SealCommitPhase2CircuitProofs, and aggregate its result with filecoin-ffi")
	}
	return p.proveTask(ctx, t)
}

// SealCommitPhase2CircuitProofs returns the partitions' proofs of a sealed sector,
// joined and not aggregated, for any seal proof. Having no miner id, it proves and
// verifies them for the replica id in phase1Output.
func (p *Prover) SealCommitPhase2CircuitProofs(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber) ([]byte, error) {
	return p.prove(ctx, sealRequest(phase1Output, sectorNum))
}

func sealRequest(phase1Output []byte, sectorNum abi.SectorNumber) task.Request {
	return task.Request{Kind: fil.PoRep, Payloads: [][]byte{phase1Output}, SectorNumber: new(uint64(sectorNum))}
}

// GenerateUpdateProofWithVanilla returns the proof of a SnapDeals update, given the
// vanilla proof of each partition, in order.
func (p *Prover) GenerateUpdateProofWithVanilla(ctx context.Context, proofType abi.RegisteredUpdateProof, oldSealedCID, newSealedCID, unsealedCID cid.Cid, vanillaProofs [][]byte) ([]byte, error) {
	claim, err := updateStatement(proofType, oldSealedCID, newSealedCID, unsealedCID)
	if err != nil {
		return nil, err
	}
	return p.prove(ctx, task.Request{
		Kind:       fil.Snap,
		SectorSize: claim.Size,
		Payloads:   vanillaProofs,
		CommROld:   oldSealedCID.Bytes(),
		CommRNew:   newSealedCID.Bytes(),
		CommDNew:   unsealedCID.Bytes(),
	})
}

func updateStatement(proofType abi.RegisteredUpdateProof, oldSealed, newSealed, unsealed cid.Cid) (*statement.Update, error) {
	proof, proofErr := fil.Lookup(fil.Snap, int64(proofType))
	commROld, oldErr := fil.Sealed().FromCID(oldSealed)
	commRNew, newErr := fil.Sealed().FromCID(newSealed)
	commDNew, dataErr := fil.Unsealed().FromCID(unsealed)
	return &statement.Update{Size: proof.Size, CommROld: commROld, CommRNew: commRNew, CommDNew: commDNew}, cmp.Or(
		badArgument("the proof type", proofErr),
		badArgument("the old sealed CID", oldErr),
		badArgument("the new sealed CID", newErr),
		badArgument("the unsealed CID", dataErr),
	)
}
