package filecoin

import (
	"context"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/internal/fil/request"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// ValidateSeal makes the checks that [Prover.SealCommitPhase2] starts with, and returns
// their error. It needs no key and no device.
func ValidateSeal(ctx context.Context, phase1Output []byte, sectorNum abi.SectorNumber, minerID abi.ActorID) error {
	return validate(ctx, request.Seal(phase1Output, sectorNum, minerID))
}

// ValidateUpdate is [ValidateSeal] for [Prover.GenerateUpdateProofWithVanilla]. It does
// the work of filecoin-ffi's VerifyVanillaProofs, and says what is wrong.
func ValidateUpdate(ctx context.Context, proofType abi.RegisteredUpdateProof, oldSealedCID, newSealedCID, unsealedCID cid.Cid, vanillaProofs [][]byte) error {
	req, err := request.Update(proofType, oldSealedCID, newSealedCID, unsealedCID, vanillaProofs)
	if err != nil {
		return err
	}
	return validate(ctx, req)
}

// ValidatePoSt is [ValidateSeal] for a WinningPoSt, or for the sectors of a whole
// WindowPoSt, as proofType says. A [*SectorsError] lists the bad ones. With registered proofs
// 10 to 14, whose challenges do not depend on a sector's position, any of the sectors will do.
func ValidatePoSt(ctx context.Context, proofType abi.RegisteredPoStProof, randomness abi.PoStRandomness, proofs [][]byte) error {
	proof, err := lookupPoSt(proofType)
	if err != nil {
		return task.BadInput(err)
	}
	req, err := request.PoSt(proof.Kind, proofType, randomness, proofs)
	if err != nil {
		return err
	}
	return validate(ctx, req)
}

func validate(ctx context.Context, req task.Request) error {
	_, err := task.Parse(ctx, req)
	return err
}
