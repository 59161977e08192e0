package conformance_test

import (
	"crypto/sha256"
	"encoding/hex"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/statement"
)

func TestPublicInputsOfEveryRegisteredProof(t *testing.T) {
	covered := map[fil.Registered]bool{}
	for _, s := range conformance.Statements(t) {
		proof := registered(t, s)
		covered[proof] = true
		t.Run(s.Name, func(t *testing.T) { requireInputs(t, s, deriveInputs(t, proof, s)) })
	}
	for _, id := range fil.Circuits() {
		for _, proof := range id.Versions() {
			require.True(t, covered[proof], "no known answer for %v", proof)
		}
	}
}

func registered(t *testing.T, s conformance.Statement) fil.Registered {
	t.Helper()
	id := parseCircuit(t, s.Type, s.SectorSize)
	proof, err := fil.Lookup(id.Kind, s.RegisteredProof)
	require.NoError(t, err)
	require.Equal(t, id, proof.Circuit)
	return proof
}

func deriveInputs(t *testing.T, proof fil.Registered, s conformance.Statement) [][]fr.Element {
	switch proof.Kind {
	case fil.PoRep:
		seal := statement.Seal{Proof: proof, CommD: element(t, s.CommD), CommR: element(t, s.CommR), Seed: s.Seed}
		seal.ReplicaID = statement.ReplicaID(proof, s.MinerID, s.SectorNumber, s.Ticket, seal.CommD)
		return seal.Inputs()
	case fil.Snap:
		update := statement.Update{
			Size:     proof.Size,
			CommROld: element(t, s.CommROld),
			CommDNew: element(t, s.CommDNew),
			CommRNew: element(t, s.CommRNew),
		}
		return update.Inputs()
	default:
		post := statement.PoSt{Proof: proof, Randomness: s.Randomness}
		for _, sector := range s.Sectors {
			post.Sectors = append(post.Sectors, statement.Sector{Number: sector.Number, CommR: element(t, sector.CommR)})
		}
		return post.Inputs()
	}
}

// requireInputs compares the first inputs one by one, which shows what went wrong,
// and then the digest of all.
func requireInputs(t *testing.T, want conformance.Statement, partitions [][]fr.Element) {
	t.Helper()
	require.Len(t, partitions, want.Partitions)
	var first []string
	for _, input := range partitions[0][:min(len(want.FirstInputs), len(partitions[0]))] {
		first = append(first, input.Text(16))
	}
	require.Equal(t, want.FirstInputs, first)

	hash := sha256.New()
	for _, inputs := range partitions {
		for _, input := range inputs {
			b := fil.Bytes(input)
			hash.Write(b[:])
		}
	}
	require.Equal(t, want.InputsSHA256, hex.EncodeToString(hash.Sum(nil)))
}
