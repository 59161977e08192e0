package filecoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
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
	aggregate, _, err := v.Aggregate(ctx, batch, proofs)
	return aggregate, err
}

// VerifyAggregateSeals checks the SnarkPack V2 aggregate in info.Proof. Like the chain, it
// ignores bytes after the aggregate's end.
func (v *Verifier) VerifyAggregateSeals(ctx context.Context, info proof.AggregateSealVerifyProofAndInfos) (bool, error) {
	batch, err := task.ParseBatch(info)
	if err != nil {
		return false, err
	}
	return verdict(v.VerifyAggregate(ctx, batch, info.Proof))
}

// A Batch is the checked list of an aggregate's sectors, as [ReadBatch] returns it.
type Batch = statement.Batch

// ReadBatch reads the JSON of a proof.AggregateSealVerifyProofAndInfos.
func ReadBatch(data []byte) (*Batch, error) { return task.ReadBatch(data) }

// The numbers of sectors that the chain takes in one aggregate. The reference too refuses more
// non-interactive ones.
const (
	minSectors, maxSectors   = 4, 819
	maxNonInteractiveSectors = 65
)

// Aggregate is [Verifier.AggregateSealProofs] for a batch. It also says whether the keys are published or insecure.
func (v *Verifier) Aggregate(ctx context.Context, batch *Batch, proofs [][]byte) ([]byte, KeyInfo, error) {
	if len(proofs) != len(batch.Seals) {
		return nil, KeyInfo{}, task.BadInput(fmt.Errorf("the list of proofs has length %d, and Infos %d: give one for each sector, in the same order", len(proofs), len(batch.Seals)))
	}
	if err := cmp.Or(v.checkBatch(batch), checkLengths(batch, proofs)); err != nil {
		return nil, KeyInfo{}, err
	}
	keys, err := v.keys.aggregationKeys(ctx, batch.Proof.Circuit)
	if err != nil {
		return nil, KeyInfo{}, err
	}
	inputs, err := batch.Inputs(ctx)
	if err != nil {
		return nil, KeyInfo{}, err
	}
	aggregate, err := keys.aggregate(ctx, inputs, statement.Binding(batch.Seals...), slices.Concat(proofs...))
	if faults, ok := errors.AsType[snarkpack.ProofsError](err); ok {
		err = blame(ctx, keys.circuit, batch, proofs, inputs, faults)
	}
	return aggregate, keys.info, err
}

// checkBatch refuses what the chain or the reference would. The chain's limits on interactive sectors are
// a network's policy, so they only cause a warning.
func (v *Verifier) checkBatch(batch *Batch) error {
	switch n := len(batch.Seals); {
	case batch.Proof.NonInteractive() && n > maxNonInteractiveSectors:
		return task.BadInput(fmt.Errorf("there are %d non-interactive sectors, and the chain takes %d in one aggregate: split them", n, maxNonInteractiveSectors))
	case !batch.Proof.NonInteractive() && (n < minSectors || n > maxSectors):
		v.keys.log.Warn(fmt.Sprintf("the chain refuses this aggregate: it takes %d to %d sectors in one", minSectors, maxSectors), "sectors", n)
		v.keys.log.Settle()
	}
	places := map[uint64]int{}
	for i, number := range batch.Numbers {
		if first, twice := places[number]; twice {
			return task.BadInput(fmt.Errorf("sector %d is listed twice, as Infos[%d] and Infos[%d]: remove one, with its proof", number, first, i))
		}
		places[number] = i
	}
	return nil
}

// VerifyAggregate checks the aggregate of a batch. Its results are as [Verifier.Verify]'s.
func (v *Verifier) VerifyAggregate(ctx context.Context, batch *Batch, aggregate []byte) (KeyInfo, error) {
	inputs, err := batch.Inputs(ctx)
	if err != nil {
		return KeyInfo{}, err
	}
	return v.verifyAggregate(ctx, batch.Proof.Circuit, inputs, statement.Binding(batch.Seals...), aggregate)
}

func (v *Verifier) verifyAggregate(ctx context.Context, c fil.Circuit, inputs [][]fr.Element, binding [32]byte, aggregate []byte) (KeyInfo, error) {
	keys, err := v.keys.aggregationKeys(ctx, c)
	if err != nil {
		return KeyInfo{}, err
	}
	return keys.info, keys.verify(ctx, inputs, binding, aggregate)
}

// proveAggregate proves a non-interactive PoRep and aggregates its partitions. It opens
// the SRS first, so that a missing one costs no proving.
func (p *Prover) proveAggregate(ctx context.Context, t *Task) (Result, error) {
	keys, err := p.keys.aggregationKeys(ctx, t.Proof.Circuit)
	if err != nil {
		return Result{}, err
	}
	if err := keys.srs.CheckCapacity(len(t.Inputs)); err != nil {
		return Result{}, err
	}
	result, err := p.provePartitions(ctx, t)
	if err != nil {
		return Result{}, err
	}
	start := time.Now()
	result.Proof, err = keys.aggregate(ctx, t.Inputs, t.Binding, result.Proof)
	if _, ok := errors.AsType[snarkpack.ProofsError](err); ok { // the engine has verified them
		err = fmt.Errorf("%w: the .vk file of %v does not belong to its .params file: replace it", snark.ErrBadVerifyingKey, t.Proof.Circuit)
	}
	if err != nil {
		return Result{}, err
	}
	result.KeyInfo = result.and(keys.info)
	result.Total += time.Since(start)
	return result, nil
}

// and describes two keys that a proof depends on together.
func (k KeyInfo) and(other KeyInfo) KeyInfo {
	return KeyInfo{Insecure: k.Insecure || other.Insecure, Published: k.Published && other.Published}
}
