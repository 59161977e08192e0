package conformance_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

func TestVerifierAcceptsBellpersonsProofs(t *testing.T) {
	for _, c := range conformance.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			dir := t.TempDir()
			name := parseCircuit(t, c.Type, c.SectorSize).VerifyingKeyFile()
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), c.VerifyingKey(t), 0o600))

			require.True(t, verify(t, dir, c.Statement, c.Proof(t)))
			require.False(t, verify(t, dir, anotherStatement(c.Statement), c.Proof(t)))
			if c.Partitions > 1 {
				first, rest := c.Proof(t)[:groth16.ProofSize], c.Proof(t)[groth16.ProofSize:]
				require.False(t, verify(t, dir, c.Statement, slices.Concat(rest, first)), "partitions out of order")
			}
		})
	}
}

// anotherStatement changes a value of each kind of statement.
func anotherStatement(s conformance.Statement) conformance.Statement {
	s.SectorNumber++
	s.CommROld[0]++
	s.Randomness[0]++
	return s
}

// verify asks as a node does, with the verifying keys in dir.
func verify(t *testing.T, dir string, s conformance.Statement, data []byte) bool {
	t.Helper()
	registered := registered(t, s)
	if registered.NonInteractive() {
		return verifyCircuitProofs(t, dir, s, data)
	}
	verifier, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	var valid bool
	switch registered.Kind {
	case fil.PoRep:
		valid, err = verifier.VerifySeal(t.Context(), sealInfo(t, s, data))
	case fil.Snap:
		valid, err = verifier.VerifyUpdateProof(t.Context(), updateInfo(t, s, data))
	case fil.WindowPoSt:
		valid, err = verifier.VerifyWindowPoSt(t.Context(), postInfo(t, s, data))
	case fil.WinningPoSt:
		valid, err = verifier.VerifyWinningPoSt(t.Context(), proof.WinningPoStVerifyInfo(postInfo(t, s, data)))
	}
	require.NoError(t, err)
	return valid
}

// verifyCircuitProofs is for a non-interactive PoRep, of which a node verifies only
// the aggregate.
func verifyCircuitProofs(t *testing.T, dir string, s conformance.Statement, data []byte) bool {
	verifier, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	registered := registered(t, s)
	_, err = verifier.Verify(t.Context(), &filecoin.Task{Proof: registered, Inputs: deriveInputs(t, registered, s)}, data)
	if errors.Is(err, groth16.ErrInvalidProof) {
		return false
	}
	require.NoError(t, err)
	return true
}

func sealed(t *testing.T, v conformance.Value) cid.Cid   { return fil.Sealed().CID(element(t, v)) }
func unsealed(t *testing.T, v conformance.Value) cid.Cid { return fil.Unsealed().CID(element(t, v)) }

func sealInfo(t *testing.T, s conformance.Statement, data []byte) proof.SealVerifyInfo {
	return proof.SealVerifyInfo{
		SealProof:             abi.RegisteredSealProof(s.RegisteredProof),
		SectorID:              abi.SectorID{Miner: abi.ActorID(s.MinerID), Number: abi.SectorNumber(s.SectorNumber)},
		Randomness:            s.Ticket[:],
		InteractiveRandomness: s.Seed[:],
		Proof:                 data,
		SealedCID:             sealed(t, s.CommR),
		UnsealedCID:           unsealed(t, s.CommD),
	}
}

func updateInfo(t *testing.T, s conformance.Statement, data []byte) proof.ReplicaUpdateInfo {
	return proof.ReplicaUpdateInfo{
		UpdateProofType:      abi.RegisteredUpdateProof(s.RegisteredProof),
		OldSealedSectorCID:   sealed(t, s.CommROld),
		NewSealedSectorCID:   sealed(t, s.CommRNew),
		NewUnsealedSectorCID: unsealed(t, s.CommDNew),
		Proof:                data,
	}
}

func postInfo(t *testing.T, s conformance.Statement, data []byte) proof.WindowPoStVerifyInfo {
	info := proof.WindowPoStVerifyInfo{
		Randomness: s.Randomness[:],
		Proofs:     []proof.PoStProof{{PoStProof: abi.RegisteredPoStProof(s.RegisteredProof), ProofBytes: data}},
		Prover:     abi.ActorID(s.MinerID),
	}
	for _, sector := range s.Sectors {
		info.ChallengedSectors = append(info.ChallengedSectors, proof.SectorInfo{
			SealProof:    abi.RegisteredSealProof_StackedDrg2KiBV1_1,
			SectorNumber: abi.SectorNumber(sector.Number),
			SealedCID:    sealed(t, sector.CommR),
		})
	}
	return info
}
