package filecoin

import (
	"context"

	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/internal/fil/task"
)

// AggregateSealProofs returns the SnarkPack aggregate of the sectors in info.Infos, given
// each one's seal proof in the same order: for non-interactive PoRep, the result of
// [Prover.SealCommitPhase2CircuitProofs]. info.Proof is not read.
//
// It runs on all cores, and needs the SRS and a verifying key but no device, so a
// [Verifier] can call it as well as a [Prover]. Unlike filecoin-ffi it verifies the
// result, so info must be complete. A [*SectorsError] lists the sectors whose proofs are
// bad. SnarkPack V1, the zero value of info.AggregateProof, gives [errors.ErrUnsupported].
func (v *Verifier) AggregateSealProofs(ctx context.Context, info proof.AggregateSealVerifyProofAndInfos, proofs [][]byte) ([]byte, error) {
	batch, err := task.ParseBatch(info)
	if err != nil {
		return nil, err
	}
	aggregate, _, err := v.verifier.Aggregate(ctx, batch, proofs)
	return aggregate, publicError(err)
}

// VerifyAggregateSeals checks the SnarkPack V2 aggregate in info.Proof. Like the chain, it
// ignores bytes after the aggregate's end.
func (v *Verifier) VerifyAggregateSeals(ctx context.Context, info proof.AggregateSealVerifyProofAndInfos) (bool, error) {
	batch, err := task.ParseBatch(info)
	if err != nil {
		return false, err
	}
	return verdict(v.verifier.VerifyAggregate(ctx, batch, info.Proof))
}
