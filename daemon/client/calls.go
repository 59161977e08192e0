package client

import (
	"context"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"

	"fmt"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/request"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// SealCommitPhase2 is [filecoin.Prover.SealCommitPhase2].
func (c *Client) SealCommitPhase2(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber, minerID abi.ActorID) ([]byte, error) {
	id := fmt.Sprintf("porep-%d-%d", minerID, sectorNum)
	return c.prove(ctx, cuzk.NewExactRequest(id, request.Seal(phase1Output, sectorNum, minerID)))
}

// SealCommitPhase2CircuitProofs is [filecoin.Prover.SealCommitPhase2CircuitProofs].
func (c *Client) SealCommitPhase2CircuitProofs(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber) ([]byte, error) {
	id := fmt.Sprintf("porep-%d", sectorNum)
	return c.prove(ctx, cuzk.NewExactRequest(id, request.SealOfAnyMiner(phase1Output, sectorNum)))
}

// GenerateUpdateProofWithVanilla is [filecoin.Prover.GenerateUpdateProofWithVanilla].
func (c *Client) GenerateUpdateProofWithVanilla(ctx context.Context, proofType abi.RegisteredUpdateProof, oldSealedCID, newSealedCID, unsealedCID cid.Cid, vanillaProofs [][]byte) ([]byte, error) {
	req, err := request.Update(proofType, oldSealedCID, newSealedCID, unsealedCID, vanillaProofs)
	if err != nil {
		return nil, err
	}
	return c.prove(ctx, cuzk.NewExactRequest("snap-"+newSealedCID.String(), req))
}

// GenerateWinningPoStWithVanilla is [filecoin.Prover.GenerateWinningPoStWithVanilla].
func (c *Client) GenerateWinningPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error) {
	req, err := request.PoSt(fil.WinningPoSt, proofType, randomness, proofs)
	if err != nil {
		return nil, err
	}
	return c.provePoSt(ctx, fmt.Sprintf("winpost-%d", minerID), req)
}

// GenerateWindowPoStWithVanilla is [filecoin.Prover.GenerateWindowPoStWithVanilla].
func (c *Client) GenerateWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte) ([]proof.PoStProof, error) {
	req, err := request.PoSt(fil.WindowPoSt, proofType, randomness, proofs)
	if err != nil {
		return nil, err
	}
	return c.provePoSt(ctx, fmt.Sprintf("wdpost-%d", minerID), req)
}

// GenerateSinglePartitionWindowPoStWithVanilla is
// [filecoin.Prover.GenerateSinglePartitionWindowPoStWithVanilla].
func (c *Client) GenerateSinglePartitionWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte, partitionIndex uint) (*filecoin.PartitionProof, error) {
	req, err := request.Partition(proofType, randomness, proofs, partitionIndex)
	if err != nil {
		return nil, err
	}
	list, err := c.provePoSt(ctx, fmt.Sprintf("wdpost-%d-%d", minerID, partitionIndex), req)
	if err != nil {
		return nil, err
	}
	return (*filecoin.PartitionProof)(&list[0]), nil
}

func (c *Client) provePoSt(ctx context.Context, id string, req task.Request) ([]proof.PoStProof, error) {
	joined, err := c.prove(ctx, cuzk.NewExactRequest(id, req))
	if err != nil {
		return nil, err
	}
	return []proof.PoStProof{{PoStProof: abi.RegisteredPoStProof(*req.RegisteredProof), ProofBytes: joined}}, nil
}

// MergeWindowPoStPartitionProofs is [filecoin.Prover.MergeWindowPoStPartitionProofs].
func (*Client) MergeWindowPoStPartitionProofs(ctx context.Context, proofType abi.RegisteredPoStProof, partitionProofs []filecoin.PartitionProof) (*proof.PoStProof, error) {
	return new(filecoin.Prover).MergeWindowPoStPartitionProofs(ctx, proofType, partitionProofs) // which ignores its receiver
}
