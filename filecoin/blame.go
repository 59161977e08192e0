package filecoin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A node drops or seals again the sectors of a SectorsError. So before any is named, the failing proofs
// are checked for valid ones that the request lists in the wrong order or under the wrong type.

// checkLengths finds the proofs that cannot be of the batch's type.
func checkLengths(batch *Batch, proofs [][]byte) error {
	want := batch.Proof.Partitions(1) * groth16.ProofSize
	for i, proof := range proofs {
		for _, other := range batch.Proof.Versions() {
			if len(proof) != want && len(proof) == other.Partitions(1)*groth16.ProofSize {
				return mixedTypes(batch, fmt.Sprintf("the proof of sector %d has the length of seal proof %d", batch.Numbers[i], other.Number))
			}
		}
	}
	return badSectors(batch, func(i int) error {
		switch {
		case len(proofs[i]) == want:
			return nil
		case batch.Proof.NonInteractive() && len(proofs[i]) == snarkpack.Size(batch.Proof.Partitions(1)):
			return fmt.Errorf("%w: it is an aggregate already, and aggregates do not nest: give the sector's circuit proofs", groth16.ErrInvalidProof)
		}
		return fmt.Errorf("%w: it has %d bytes, not %d", groth16.ErrInvalidProof, len(proofs[i]), want)
	})
}

func mixedTypes(batch *Batch, finding string) error {
	return task.BadInput(fmt.Errorf("%s, and SealProof is %d: an aggregate holds sectors of one type, so correct SealProof or split the batch", finding, batch.Proof.Number))
}

// blame explains why a batch's proofs make no aggregate. inputs and faults are by partition.
func blame(ctx context.Context, key *snark.VerifyingKey, batch *Batch, proofs [][]byte, inputs [][]fr.Element, faults snarkpack.ProofsError) error {
	partitions := batch.Proof.Partitions(1)
	var suspects []suspect
	for i := range batch.Seals {
		if faults[i*partitions] != nil {
			suspects = append(suspects, suspect{index: i})
		}
	}
	err := parallel.Chunks(ctx, len(suspects), 1, func(n, _ int) error {
		s := &suspects[n]
		return s.examine(key, batch, snark.Proof(proofs[s.index]), inputs[s.index*partitions])
	})
	if err := cmp.Or(err, blameOrder(batch, suspects), blameType(batch, suspects)); err != nil {
		return err
	}
	if len(batch.Seals) > 1 && !slices.Contains(faults, nil) {
		return task.BadInput(fmt.Errorf("no sector's proof holds: check Miner, SealProof and the verifying key; sector %d: %w", batch.Numbers[0], faults[0]))
	}
	return badSectors(batch, func(i int) error {
		if k := slices.IndexFunc(faults[i*partitions:][:partitions], func(err error) bool { return err != nil }); k >= 0 {
			return fmt.Errorf("partition %d: %w", k, faults[i*partitions+k])
		}
		return nil
	})
}

// A suspect is a sector whose first partition's proof fails. Groth16's equation is split into a side that
// depends only on the proof, and one that depends only on the sector's inputs. A proof holds for a sector
// if the two are equal, so comparing all pairs takes only two pairings for each suspect.
type suspect struct {
	index                int
	proofSide, inputSide bls12381.GT
	// holdsAs is the other seal proof type under which the sector's own proof holds, if any.
	holdsAs *fil.Registered
}

func (s *suspect) examine(key *snark.VerifyingKey, batch *Batch, proof snark.Proof, inputs []fr.Element) (err error) {
	if s.inputSide, err = key.Target(fr.One(), inputs, new(bls12381.G1Affine)); err != nil {
		return err
	}
	s.proofSide, _ = key.Shows(proof) // zero for a malformed proof, which matches no sector
	for _, other := range batch.Proof.Versions() {
		if other != batch.Proof && other.Partitions(1) == batch.Proof.Partitions(1) && key.Verify(proof, batch.SealAs(s.index, other).Inputs()[0]) == nil {
			s.holdsAs = &other
		}
	}
	return nil
}

func blameOrder(batch *Batch, suspects []suspect) error {
	sectorBySide := map[bls12381.GT]uint64{}
	for _, s := range suspects {
		sectorBySide[s.inputSide] = batch.Numbers[s.index]
	}
	for _, s := range suspects {
		if owner, found := sectorBySide[s.proofSide]; found {
			return task.BadInput(fmt.Errorf("the proofs are not in the order of Infos: proof %d is that of sector %d, and Infos[%[1]d] is sector %[3]d; "+
				"a pattern such as *.proof puts 10 before 2", s.index, owner, batch.Numbers[s.index]))
		}
	}
	return nil
}

func blameType(batch *Batch, suspects []suspect) error {
	others := slices.DeleteFunc(slices.Clone(suspects), func(s suspect) bool { return s.holdsAs == nil })
	if len(others) == 0 {
		return nil
	}
	return mixedTypes(batch, fmt.Sprintf("%d of %d proofs are sound but of another type: that of sector %d is of seal proof %d",
		len(others), len(batch.Seals), batch.Numbers[others[0].index], others[0].holdsAs.Number))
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
