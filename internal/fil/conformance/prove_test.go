package conformance_test

import (
	"context"
	"slices"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/testhook"
)

// quickCase has a full partition and a short one, under the rule that counts slots
// across partitions.
const quickCase = "window-post-2KiB-v1-3"

func TestCPUProofsEqualBellpersons(t *testing.T) {
	testProofsEqualBellpersons(t, engine.Config{Backend: engine.CPU})
}

// TestGPUProofsEqualBellpersons proves every case, non-interactive PoRep among them, with every
// choice of kernels.
func TestGPUProofsEqualBellpersons(t *testing.T) {
	if devicetest.Slow(t) {
		t.Skip("proving Filecoin's circuits takes a real card")
	}
	for _, kernels := range device.KernelSets {
		t.Run(kernels, func(t *testing.T) {
			testProofsEqualBellpersons(t, engine.Config{Backend: engine.CUDA, Kernels: kernels})
		})
	}
}

// testProofsEqualBellpersons proves through the calls that a node makes, with r and s fixed.
func testProofsEqualBellpersons(t *testing.T, config engine.Config) {
	p, err := filecoin.New(t.Context(), filecoin.Config{
		Engine:                  config,
		InsecureDevelopmentKeys: true,
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })

	for _, c := range conformance.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			if config.Backend == engine.CPU && c.Name != quickCase {
				long(t, "proving every case takes minutes on a CPU")
			}
			require.Equal(t, c.Proof(t), prove(t, p, c))
		})
	}
	t.Run("merged-partitions", func(t *testing.T) {
		c := conformance.CaseNamed(t, quickCase)
		require.Equal(t, c.Proof(t), proveByPartition(t, p, c))
	})
}

func withKnownBlinding(t *testing.T) context.Context {
	var blinding snark.Blinding
	r, s := conformance.Blinding(t)
	_, err := blinding.R.SetString(r)
	require.NoError(t, err)
	_, err = blinding.S.SetString(s)
	require.NoError(t, err)
	return testhook.WithBlinding(t.Context(), &blinding)
}

func prove(t *testing.T, p *filecoin.Prover, c conformance.Case) (data []byte) {
	ctx, payloads := withKnownBlinding(t), c.Payloads(t)
	miner, sector := abi.ActorID(c.MinerID), abi.SectorNumber(c.SectorNumber)
	var err error
	switch registered := registered(t, c.Statement); {
	case registered.NonInteractive():
		data, err = p.SealCommitPhase2CircuitProofs(ctx, payloads[0], sector)
	case registered.Kind == fil.PoRep:
		data, err = p.SealCommitPhase2(ctx, payloads[0], sector, miner)
	case registered.Kind == fil.Snap:
		u := updateInfo(t, c.Statement, nil)
		data, err = p.GenerateUpdateProofWithVanilla(ctx, u.UpdateProofType,
			u.OldSealedSectorCID, u.NewSealedSectorCID, u.NewUnsealedSectorCID, payloads)
	default:
		generate := p.GenerateWindowPoStWithVanilla
		if registered.Kind == fil.WinningPoSt {
			generate = p.GenerateWinningPoStWithVanilla
		}
		var proofs []proof.PoStProof
		proofs, err = generate(ctx, abi.RegisteredPoStProof(c.RegisteredProof), miner, c.Randomness[:], payloads)
		for _, proof := range proofs {
			data = append(data, proof.ProofBytes...)
		}
	}
	require.NoError(t, err)
	return data
}

// proveByPartition proves a WindowPoSt as Lotus's workers do.
func proveByPartition(t *testing.T, p *filecoin.Prover, c conformance.Case) []byte {
	ctx, proofType := withKnownBlinding(t), abi.RegisteredPoStProof(c.RegisteredProof)
	var partitions []filecoin.PartitionProof
	for sectors := range slices.Chunk(c.Payloads(t), registered(t, c.Statement).PoSt().Sectors) {
		partition, err := p.GenerateSinglePartitionWindowPoStWithVanilla(ctx, proofType,
			abi.ActorID(c.MinerID), c.Randomness[:], sectors, uint(len(partitions)))
		require.NoError(t, err)
		partitions = append(partitions, *partition)
	}
	merged, err := p.MergeWindowPoStPartitionProofs(ctx, proofType, partitions)
	require.NoError(t, err)
	return merged.ProofBytes
}
