package filecoin

import (
	"context"
	"errors"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/request"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// A PartitionProof is the proof of one partition of a WindowPoSt. It converts to
// filecoin-ffi's type of that name.
type PartitionProof proof.PoStProof

// GenerateWinningPoStWithVanilla returns a WinningPoSt, as a list of one, given the
// vanilla proof of the one challenged sector.
//
// As with filecoin-ffi, the caller must have cleared the top two bits of the last byte
// of randomness. The miner id plays no part in a PoSt's circuit.
func (p *Prover) GenerateWinningPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, _ abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error) {
	return p.provePoSt(ctx, fil.WinningPoSt, proofType, randomness, proofs)
}

// GenerateWindowPoStWithVanilla returns a WindowPoSt of as many partitions as the
// sectors need, joined in a list of one, given a vanilla proof for each sector.
//
// The sectors are proved as the chain verifies them: by ascending number, and each
// once, however they are listed. For the other arguments see
// [Prover.GenerateWinningPoStWithVanilla].
func (p *Prover) GenerateWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, _ abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error) {
	return p.provePoSt(ctx, fil.WindowPoSt, proofType, randomness, proofs)
}

// GenerateSinglePartitionWindowPoStWithVanilla is [Prover.GenerateWindowPoStWithVanilla]
// for the sectors of one partition, whose index in the whole proof is partitionIndex.
func (p *Prover) GenerateSinglePartitionWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, _ abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte, partitionIndex uint) (*PartitionProof, error) {
	req, err := request.Partition(proofType, randomness, proofs, partitionIndex)
	if err != nil {
		return nil, err
	}
	part, err := p.proveRequest(ctx, req)
	if err != nil {
		return nil, err
	}
	return &PartitionProof{PoStProof: proofType, ProofBytes: part}, nil
}

func (p *Prover) provePoSt(ctx context.Context, kind fil.Kind, proofType abi.RegisteredPoStProof, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error) {
	req, err := request.PoSt(kind, proofType, randomness, proofs)
	if err != nil {
		return nil, err
	}
	joined, err := p.proveRequest(ctx, req)
	if err != nil {
		return nil, err
	}
	return []proof.PoStProof{{PoStProof: proofType, ProofBytes: joined}}, nil
}

// MergeWindowPoStPartitionProofs joins the proofs of a WindowPoSt's partitions, which
// must be in order. It checks their types and lengths, and does not verify them.
func (*Prover) MergeWindowPoStPartitionProofs(_ context.Context, proofType abi.RegisteredPoStProof, partitionProofs []PartitionProof) (*proof.PoStProof, error) {
	if _, err := fil.Lookup(fil.WindowPoSt, int64(proofType)); err != nil {
		return nil, task.BadInput(err)
	}
	if len(partitionProofs) == 0 {
		return nil, task.BadInput(errors.New("there is no partition proof to merge"))
	}
	merged := &proof.PoStProof{PoStProof: proofType}
	for i, part := range partitionProofs {
		if part.PoStProof != proofType || len(part.ProofBytes) != groth16.ProofSize {
			return nil, task.BadInput(fmt.Errorf("partition proof %d is of type %d and has %d bytes, not of type %d with %d",
				i, part.PoStProof, len(part.ProofBytes), proofType, groth16.ProofSize))
		}
		merged.ProofBytes = append(merged.ProofBytes, part.ProofBytes...)
	}
	return merged, nil
}
