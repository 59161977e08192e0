package filecoin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/groth16"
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

// maxNonInteractiveSectors is the most sectors that the chain takes in one
// non-interactive aggregate, and that the reference aggregates.
const maxNonInteractiveSectors = 65

// Aggregate is [Verifier.AggregateSealProofs] for a batch. It also says what the keys are good for.
func (v *Verifier) Aggregate(ctx context.Context, batch *Batch, proofs [][]byte) ([]byte, KeyInfo, error) {
	if len(proofs) != len(batch.Seals) {
		return nil, KeyInfo{}, task.BadInput(fmt.Errorf("the list of proofs has length %d, and Infos %d: give one for each sector, in the same order", len(proofs), len(batch.Seals)))
	}
	if batch.Proof.NonInteractive() && len(proofs) > maxNonInteractiveSectors {
		return nil, KeyInfo{}, task.BadInput(fmt.Errorf("there are %d non-interactive sectors, and the chain takes %d in one aggregate: split them", len(proofs), maxNonInteractiveSectors))
	}
	if err := badSectors(batch, func(i int) error { return checkLength(batch.Proof, proofs[i]) }); err != nil {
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
		err = blame(batch, faults)
	}
	return aggregate, keys.info, err
}

func checkLength(sealProof fil.Registered, proof []byte) error {
	switch partitions := sealProof.Partitions(1); {
	case len(proof) == partitions*groth16.ProofSize:
		return nil
	case sealProof.NonInteractive() && len(proof) == snarkpack.Size(partitions):
		return fmt.Errorf("%w: it is an aggregate already, and aggregates do not nest: give the sector's circuit proofs", groth16.ErrInvalidProof)
	default:
		return fmt.Errorf("%w: it has %d bytes, not %d", groth16.ErrInvalidProof, len(proof), partitions*groth16.ProofSize)
	}
}

// blame names the sectors with an invalid proof. If several are given and not one
// partition holds, the fault is rather in what they share.
func blame(batch *Batch, faults snarkpack.ProofsError) error {
	if len(batch.Seals) > 1 && !slices.Contains(faults, nil) {
		return task.BadInput(fmt.Errorf("no sector's proof holds: check Miner, SealProof, the order of the proofs and the verifying key; sector %d: %w", batch.Numbers[0], faults[0]))
	}
	partitions := batch.Proof.Partitions(1)
	return badSectors(batch, func(i int) error { return firstBadPartition(faults[i*partitions:][:partitions]) })
}

func firstBadPartition(faults []error) error {
	for k, err := range faults {
		if err != nil {
			return fmt.Errorf("partition %d: %w", k, err)
		}
	}
	return nil
}

// badSectors lists the sectors that have a fault, and is nil if none has.
func badSectors(batch *Batch, fault func(sector int) error) error {
	list := &SectorsError{Total: len(batch.Numbers)}
	for i, number := range batch.Numbers {
		if err := fault(i); err != nil {
			list.Bad = append(list.Bad, BadSector{Index: i, Number: abi.SectorNumber(number), Err: err})
		}
	}
	if list.Bad == nil {
		return nil
	}
	return list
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
