package filecoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/request"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Verifier checks proofs as the chain does. It needs only the .vk files, and for
// aggregates the SRS. It opens no device, and has nothing to close. It is safe for
// concurrent use. The zero value is not usable.
//
// Those of its methods that have filecoin-ffi's names return false and no error
// for proof bytes that are malformed or do not
// hold. An error means that the other arguments or the key allow no verdict.
type Verifier struct {
	keys *keyStore
}

// NewVerifier returns a verifier. Of cfg.Engine it uses only the logger.
func NewVerifier(cfg Config) (*Verifier, error) {
	keys, err := newKeyStore(cfg)
	if err != nil {
		return nil, err
	}
	return &Verifier{keys}, nil
}

// Verify checks a task's proof. That of a non-interactive PoRep may be its circuit proofs or
// their aggregate, whose lengths differ. If it is malformed or does not hold, the error matches
// [groth16.ErrInvalidProof] and the KeyInfo is still set.
func (v *Verifier) Verify(ctx context.Context, t *Task, proof []byte) (KeyInfo, error) {
	if t.Proof.NonInteractive() && len(proof) != len(t.Inputs)*groth16.ProofSize && len(proof) >= snarkpack.Size(len(t.Inputs)) {
		return v.verifyAggregate(ctx, t.Proof.Circuit, t.Inputs, t.Binding, proof)
	}
	return v.verifyInputs(ctx, t.Proof.Circuit, t.Inputs, proof)
}

// verifyInputs checks the joined proofs of partitions with the given public inputs.
func (v *Verifier) verifyInputs(ctx context.Context, c fil.Circuit, inputs [][]fr.Element, proof []byte) (KeyInfo, error) {
	key, err := v.keys.verifyingKey(ctx, c)
	if err != nil {
		return KeyInfo{}, err
	}
	if want := len(inputs) * groth16.ProofSize; len(proof) != want || want == 0 {
		return key.info, fmt.Errorf("%w: it has %d bytes, but this %v proof takes %d (%d for each partition)",
			groth16.ErrInvalidProof, len(proof), c, want, groth16.ProofSize)
	}
	results, err := parallel.Each(ctx, len(inputs), func(k int) error {
		if err := key.Verify(groth16.Proof(proof[k*groth16.ProofSize:]), inputs[k]); err != nil {
			return fmt.Errorf("partition %d: %w", k, err)
		}
		return nil
	})
	return key.info, cmp.Or(err, cmp.Or(results...))
}

func verdict(_ KeyInfo, err error) (bool, error) {
	if errors.Is(err, groth16.ErrInvalidProof) {
		return false, nil
	}
	return err == nil, err
}

// VerifySeal checks the proof of a sealed sector. That of a non-interactive PoRep is a
// SnarkPack aggregate.
func (v *Verifier) VerifySeal(ctx context.Context, info proof.SealVerifyInfo) (bool, error) {
	sealProof, err := fil.Lookup(fil.PoRep, int64(info.SealProof))
	if err != nil {
		return false, badArgument("SealProof", err)
	}
	claim, err := task.ParseSealInfo(sealProof, info.Miner, proof.AggregateSealVerifyInfo{
		Number: info.Number, SealedCID: info.SealedCID, UnsealedCID: info.UnsealedCID,
		Randomness: info.Randomness, InteractiveRandomness: info.InteractiveRandomness,
	})
	if err != nil {
		return false, task.BadInput(err)
	}
	if sealProof.NonInteractive() {
		return verdict(v.VerifyAggregate(ctx, &Batch{Proof: sealProof, Seals: []statement.Seal{claim}}, info.Proof))
	}
	return verdict(v.verifyInputs(ctx, sealProof.Circuit, claim.Inputs(), info.Proof))
}

// VerifyUpdateProof checks the proof of a SnapDeals update.
func (v *Verifier) VerifyUpdateProof(ctx context.Context, info proof.ReplicaUpdateInfo) (bool, error) {
	claim, err := request.UpdateStatement(info.UpdateProofType, info.OldSealedSectorCID, info.NewSealedSectorCID, info.NewUnsealedSectorCID)
	if err != nil {
		return false, err
	}
	return verdict(v.verifyInputs(ctx, fil.Circuit{Kind: fil.Snap, Size: claim.Size}, claim.Inputs(), info.Proof))
}

// VerifyWindowPoSt checks a WindowPoSt, whose one entry in info.Proofs holds all its
// partitions. The sectors may be in any order, and may repeat.
func (v *Verifier) VerifyWindowPoSt(ctx context.Context, info proof.WindowPoStVerifyInfo) (bool, error) {
	return v.verifyPoSt(ctx, fil.WindowPoSt, info)
}

// VerifyWinningPoSt checks a WinningPoSt, which has one proof and one sector.
func (v *Verifier) VerifyWinningPoSt(ctx context.Context, info proof.WinningPoStVerifyInfo) (bool, error) {
	return v.verifyPoSt(ctx, fil.WinningPoSt, proof.WindowPoStVerifyInfo(info))
}

func (v *Verifier) verifyPoSt(ctx context.Context, kind fil.Kind, info proof.WindowPoStVerifyInfo) (bool, error) {
	claim, err := postStatement(kind, info)
	if err != nil {
		return false, task.BadInput(err)
	}
	return verdict(v.verifyInputs(ctx, claim.Proof.Circuit, claim.Inputs(), info.Proofs[0].ProofBytes))
}

func postStatement(kind fil.Kind, info proof.WindowPoStVerifyInfo) (claim statement.PoSt, err error) {
	if len(info.Proofs) != 1 {
		return claim, fmt.Errorf("a PoSt has one entry in Proofs, not %d; merge a WindowPoSt's partitions first", len(info.Proofs))
	}
	if claim.Randomness, err = statement.Randomness(info.Randomness); err != nil {
		return claim, err
	}
	if claim.Sectors, err = challengedSectors(info.ChallengedSectors); err != nil {
		return claim, err
	}
	if kind == fil.WindowPoSt {
		claim.Proof, err = fil.Lookup(kind, int64(info.Proofs[0].PoStProof))
		return claim, err
	}
	if len(claim.Sectors) != 1 {
		return claim, fmt.Errorf("a WinningPoSt challenges one sector, not %d", len(claim.Sectors))
	}
	// The chain takes a WinningPoSt's type from its sector, not from the proof.
	sealProof, err := fil.Lookup(fil.PoRep, int64(info.ChallengedSectors[0].SealProof))
	claim.Proof = fil.Circuit{Kind: kind, Size: sealProof.Size}.Usual()
	return claim, err
}

// challengedSectors returns the sectors ascending and each once, as the chain's
// verifier takes them.
func challengedSectors(infos []proof.SectorInfo) ([]statement.Sector, error) {
	if len(infos) == 0 {
		return nil, errors.New("ChallengedSectors is empty")
	}
	commitments := make(map[uint64]fr.Element, len(infos))
	for _, info := range infos {
		number := uint64(info.SectorNumber)
		commR, err := fil.Sealed().FromCID(info.SealedCID)
		if err != nil {
			return nil, fmt.Errorf("sector %d: %w", number, err)
		}
		if commR.IsZero() {
			return nil, fmt.Errorf("sector %d: comm_r is all zeros", number)
		}
		if earlier, ok := commitments[number]; ok && earlier != commR {
			return nil, fmt.Errorf("sector %d is listed with two different sealed CIDs", number)
		}
		commitments[number] = commR
	}
	var sectors []statement.Sector
	for _, number := range slices.Sorted(maps.Keys(commitments)) {
		sectors = append(sectors, statement.Sector{Number: number, CommR: commitments[number]})
	}
	return sectors, nil
}
