package prover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
)

// maxNonInteractiveSectors is the most sectors that the chain takes in one
// non-interactive aggregate, and that the reference aggregates.
const maxNonInteractiveSectors = 65

// Aggregate returns the verified aggregate of a batch, given each sector's joined
// partition proofs. If any of those are bad, the error wraps a *task.SectorsError.
func (v *Verifier) Aggregate(ctx context.Context, batch *statement.Batch, proofs [][]byte) ([]byte, KeyInfo, error) {
	if len(proofs) != len(batch.Seals) {
		return nil, KeyInfo{}, task.BadInput(fmt.Errorf("the list of proofs has length %d, and Infos %d: give one for each sector, in the same order", len(proofs), len(batch.Seals)))
	}
	if batch.Proof.NonInteractive() && len(proofs) > maxNonInteractiveSectors {
		return nil, KeyInfo{}, task.BadInput(fmt.Errorf("there are %d non-interactive sectors, and the chain takes %d in one aggregate: split them", len(proofs), maxNonInteractiveSectors))
	}
	if err := badSectors(batch, func(i int) error { return checkLength(batch.Proof, proofs[i]) }); err != nil {
		return nil, KeyInfo{}, err
	}
	keys, err := v.aggregationKeys(ctx, batch.Proof.Circuit)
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
func blame(batch *statement.Batch, faults snarkpack.ProofsError) error {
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
func badSectors(batch *statement.Batch, fault func(sector int) error) error {
	list := &task.SectorsError{Total: len(batch.Numbers)}
	for i, number := range batch.Numbers {
		if err := fault(i); err != nil {
			list.Bad = append(list.Bad, task.BadSector{Index: i, Number: number, Err: err})
		}
	}
	if list.Bad == nil {
		return nil
	}
	return task.BadInput(list)
}

// VerifyAggregate checks the aggregate of a batch. Its results are as VerifyInputs'.
func (v *Verifier) VerifyAggregate(ctx context.Context, batch *statement.Batch, aggregate []byte) (KeyInfo, error) {
	inputs, err := batch.Inputs(ctx)
	if err != nil {
		return KeyInfo{}, err
	}
	return v.verifyAggregate(ctx, batch.Proof.Circuit, inputs, statement.Binding(batch.Seals...), aggregate)
}

func (v *Verifier) verifyAggregate(ctx context.Context, c fil.Circuit, inputs [][]fr.Element, binding [32]byte, aggregate []byte) (KeyInfo, error) {
	keys, err := v.aggregationKeys(ctx, c)
	if err != nil {
		return KeyInfo{}, err
	}
	return keys.info, snarkpack.Verify(ctx, keys.srs, &snarkpack.Statement{Key: keys.circuit, Inputs: inputs, Binding: binding}, aggregate)
}

// proveAggregate proves a non-interactive PoRep and aggregates its partitions. It opens
// the SRS first, so that a missing one costs no proving.
func (p *Prover) proveAggregate(ctx context.Context, t *task.Task, opts Options) (Result, error) {
	keys, err := p.aggregationKeys(ctx, t.Proof.Circuit)
	if err != nil {
		return Result{}, err
	}
	if err := keys.srs.CheckCapacity(len(t.Inputs)); err != nil {
		return Result{}, err
	}
	result, err := p.provePartitions(ctx, t, opts)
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

// aggregationKeys are all that making or verifying an aggregate needs.
type aggregationKeys struct {
	circuit *snark.VerifyingKey
	srs     *snarkpack.SRS
	info    KeyInfo
}

func (k *aggregationKeys) aggregate(ctx context.Context, inputs [][]fr.Element, binding [32]byte, joined []byte) ([]byte, error) {
	var proofs []snark.Proof
	for proof := range slices.Chunk(joined, snark.ProofSize) {
		proofs = append(proofs, snark.Proof(proof))
	}
	return snarkpack.Aggregate(ctx, k.srs, &snarkpack.Statement{Key: k.circuit, Inputs: inputs, Binding: binding}, proofs)
}

func (s *keyStore) aggregationKeys(ctx context.Context, c fil.Circuit) (*aggregationKeys, error) {
	srs, err := s.srs.get(ctx, everyCircuit, func() (*referenceString, error) { return s.openSRS(ctx, c) })
	if err != nil {
		return nil, markShortage(err)
	}
	key, err := s.verifyingKey(ctx, c)
	if err != nil {
		return nil, err
	}
	return &aggregationKeys{(*snark.VerifyingKey)(key.VerifyingKey), srs.SRS, key.info.and(srs.info)}, nil
}
