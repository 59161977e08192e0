package conformance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
)

type batchInfo = proof.AggregateSealVerifyProofAndInfos

// aggregator returns a verifier with a circuit's key and the development SRS.
func aggregator(t *testing.T, circuit fil.Circuit, key []byte, proofs int) *filecoin.Verifier {
	dir := t.TempDir()
	srs, err := snarkpack.DevelopmentFile(t.Context(), proofs)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, params.SRSFile), srs, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, circuit.VerifyingKeyFile()), key, 0o600))
	v, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	return v
}

func TestAggregatesAreTheReferences(t *testing.T) {
	for _, c := range []struct{ proof, sectors int }{{5, 1}, {5, 2}, {10, 3}, {8, 1}, {15, 2}} {
		name := fmt.Sprintf("seal-%d-%d", c.proof, c.sectors)
		t.Run(name, func(t *testing.T) {
			sealProof, err := fil.Lookup(fil.PoRep, int64(c.proof))
			require.NoError(t, err)
			batch, err := simulate.Batch(t.Context(), simulate.Spec{Proof: sealProof, MinerID: 1000, SectorNumber: 1, Sectors: c.sectors})
			require.NoError(t, err)
			v := aggregator(t, sealProof.Circuit, batch.Key.Bytes(), c.sectors*sealProof.Partitions(1))
			got, err := v.AggregateSealProofs(t.Context(), batch.Info, batch.Proofs)
			require.NoError(t, err)
			batch.Info.Proof = conformance.Aggregate(t, name)
			require.Equal(t, batch.Info.Proof, got)
			requireBound(t, v, batch.Info, sealProof.NonInteractive())
		})
	}
}

// requireBound checks that the aggregate holds for info, and not if any one value changes.
func requireBound(t *testing.T, v *filecoin.Verifier, info batchInfo, ignoresSeed bool) {
	other, last := conformance.Value{1}, len(info.Infos)-1
	for name, change := range map[string]func(*batchInfo){
		"nothing": func(*batchInfo) {},
		"miner":   func(i *batchInfo) { i.Miner++ },
		"number":  func(i *batchInfo) { i.Infos[last].Number++ },
		"ticket":  func(i *batchInfo) { i.Infos[0].Randomness = other[:] },
		"seed":    func(i *batchInfo) { i.Infos[last].InteractiveRandomness = other[:] },
		"comm_r":  func(i *batchInfo) { i.Infos[last].SealedCID = sealed(t, other) },
		"comm_d":  func(i *batchInfo) { i.Infos[0].UnsealedCID = unsealed(t, other) },
		"repeat":  func(i *batchInfo) { i.Infos = append(i.Infos, i.Infos[last]) },
	} {
		changed := info
		changed.Infos = slices.Clone(info.Infos)
		change(&changed)
		valid, err := v.VerifyAggregateSeals(t.Context(), changed)
		require.NoError(t, err, name)
		require.Equal(t, name == "nothing" || name == "seed" && ignoresSeed, valid, name)
	}
}

func TestNonInteractiveSealIsTheReferences(t *testing.T) {
	c := conformance.CaseNamed(t, "porep-2KiB-ni")
	v := aggregator(t, registered(t, c.Statement).Circuit, c.VerifyingKey(t), c.Partitions)
	seal := sealInfo(t, c.Statement, conformance.Aggregate(t, c.Name))
	got, err := v.AggregateSealProofs(t.Context(), batchInfo{
		Miner: seal.Miner, SealProof: seal.SealProof, AggregateProof: abi.RegisteredAggregationProof_SnarkPackV2,
		Infos: []proof.AggregateSealVerifyInfo{{
			Number: seal.Number, Randomness: seal.Randomness, InteractiveRandomness: seal.InteractiveRandomness,
			SealedCID: seal.SealedCID, UnsealedCID: seal.UnsealedCID,
		}},
	}, [][]byte{c.Proof(t)})
	require.NoError(t, err)
	require.Equal(t, seal.Proof, got)

	anotherSector, circuitProofs := seal, seal
	anotherSector.Number++
	circuitProofs.Proof = c.Proof(t)
	for i, info := range []proof.SealVerifyInfo{seal, anotherSector, circuitProofs} {
		valid, err := v.VerifySeal(t.Context(), info)
		require.NoError(t, err)
		require.Equal(t, i == 0, valid, "case %d", i)
	}
}
