package filecoin_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/request"
	"github.com/kilnzk/kiln/internal/fil/sector/sectortest"
	"github.com/kilnzk/kiln/internal/fil/task"
)

func storedSectors(t *testing.T, proofType abi.RegisteredPoStProof, numbers ...abi.SectorNumber) (sectors []filecoin.PrivateSectorInfo) {
	store := t.TempDir()
	for _, number := range numbers {
		f := sectortest.Write(t, store, fil.Size2KiB, uint64(number), 2)
		sectors = append(sectors, filecoin.PrivateSectorInfo{
			SectorInfo:    proof.SectorInfo{SealProof: abi.RegisteredSealProof_StackedDrg2KiBV1_1, SectorNumber: number, SealedCID: fil.Sealed().CID(f.CommR)},
			PoStProofType: proofType, SealedSectorPath: f.Sealed, CacheDirPath: f.Cache,
		})
	}
	return sectors
}

// A validator validates a partition as a prover does. Its proof is the first sector's number, over and over.
type validator struct{ *filecoin.Prover }

func (validator) GenerateSinglePartitionWindowPoStWithVanilla(ctx context.Context, proofType abi.RegisteredPoStProof, _ abi.ActorID, randomness abi.PoStRandomness, proofs [][]byte, index uint) (*filecoin.PartitionProof, error) {
	req, err := request.Partition(proofType, randomness, proofs, index)
	if err != nil {
		return nil, err
	}
	parsed, err := task.Parse(ctx, req)
	if err != nil {
		return nil, err
	}
	return &filecoin.PartitionProof{PoStProof: proofType, ProofBytes: bytes.Repeat([]byte{byte(parsed.Sectors[0])}, groth16.ProofSize)}, nil
}

func TestWindowPoStFromFilesVerifies(t *testing.T) {
	p := newProver(t, filecoin.Config{InsecureDevelopmentKeys: true})
	sectors, randomness := storedSectors(t, abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1, 4, 9), bytes.Repeat([]byte{7}, 32)
	proofs, faulty, err := filecoin.SectorReader{Prover: p}.GenerateWindowPoSt(t.Context(), 1000, sectors, randomness)
	require.NoError(t, err)
	assert.Empty(t, faulty)
	valid, err := p.VerifyWindowPoSt(t.Context(), proof.WindowPoStVerifyInfo{
		Randomness: randomness, Proofs: proofs, Prover: 1000, ChallengedSectors: []proof.SectorInfo{sectors[0].SectorInfo, sectors[1].SectorInfo},
	})
	require.NoError(t, err)
	assert.True(t, valid)
}

func TestWindowPoStFromFilesSkipsOnlyFaultySectors(t *testing.T) {
	reader, randomness := filecoin.SectorReader{Prover: validator{}}, bytes.Repeat([]byte{7}, 32)
	for _, proofType := range []abi.RegisteredPoStProof{abi.RegisteredPoStProof_StackedDrgWindow2KiBV1, abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1} {
		sectors := storedSectors(t, proofType, 9, 8, 7, 6, 5, 4, 3, 2, 1, 9)
		require.NoError(t, os.Remove(sectors[1].SealedSectorPath))
		sectortest.FlipBit(t, filepath.Join(sectors[3].CacheDirPath, "p_aux"), 0)
		sectors[5].SealedCID, sectors[6].SealedCID = sectors[6].SealedCID, sectors[5].SealedCID

		proofs, faulty, err := reader.GenerateWindowPoSt(t.Context(), 1000, sectors, randomness)
		assert.Nil(t, proofs)
		assert.Equal(t, []abi.SectorNumber{3, 4, 6, 8}, faulty)
		var bad *filecoin.SectorsError
		require.ErrorAs(t, err, &bad)
		for i, index := range []int{1, 3, 5, 6} {
			assert.Equal(t, index, bad.Bad[i].Index)
		}
		assert.ErrorIs(t, bad.Bad[0].Err, os.ErrNotExist)

		sectors = slices.DeleteFunc(sectors, func(s filecoin.PrivateSectorInfo) bool { return slices.Contains(faulty, s.SectorNumber) })
		proofs, _, err = reader.GenerateWindowPoSt(t.Context(), 1000, sectors, randomness)
		require.NoError(t, err)
		require.Len(t, proofs, 1)
		assert.Equal(t, []byte{1, 5, 9}, slices.Compact(proofs[0].ProofBytes), "the partitions are (1, 2), (5, 7) and (9)")
	}
}

func TestSingleVanillaProofFromFilesIsValid(t *testing.T) {
	const proofType = abi.RegisteredPoStProof_StackedDrgWinning2KiBV1
	replica, randomness := storedSectors(t, proofType, 5)[0], make([]byte, 32)
	asked, err := filecoin.GeneratePoStFallbackSectorChallenges(proofType, 1000, randomness, []abi.SectorNumber{5})
	require.NoError(t, err)
	vanilla, err := filecoin.SectorReader{}.GenerateSingleVanillaProof(t.Context(), replica, asked.Challenges[5])
	require.NoError(t, err)
	require.NoError(t, filecoin.ValidatePoSt(t.Context(), proofType, randomness, [][]byte{vanilla}))

	_, err = filecoin.SectorReader{}.GenerateSingleVanillaProof(t.Context(), replica, []uint64{64})
	assert.ErrorContains(t, err, "the challenge 64 is not among the 64 nodes")
}

func TestAWrongRequestForFilesBlamesNoSector(t *testing.T) {
	sound := storedSectors(t, abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1, 1, 2)
	for cause, spoil := range map[string]func(s []filecoin.PrivateSectorInfo, randomness []byte){
		"is not a window-post proof": func(s []filecoin.PrivateSectorInfo, _ []byte) { s[0].PoStProofType = 0 },
		"a proof takes one":          func(s []filecoin.PrivateSectorInfo, _ []byte) { s[1].PoStProofType = 5 },
		"the sealed CID of sector 2": func(s []filecoin.PrivateSectorInfo, _ []byte) { s[1].SectorInfo = proof.SectorInfo{SectorNumber: 2} },
		"cache folder is empty":      func(s []filecoin.PrivateSectorInfo, _ []byte) { s[1].CacheDirPath = "" },
		"the randomness":             func(_ []filecoin.PrivateSectorInfo, randomness []byte) { randomness[31] = 0xff },
	} {
		sectors, randomness := slices.Clone(sound), make([]byte, 32)
		spoil(sectors, randomness)
		_, faulty, err := filecoin.SectorReader{Prover: validator{}}.GenerateWindowPoSt(t.Context(), 1000, sectors, randomness)
		assert.ErrorIs(t, err, engine.ErrBadInput)
		assert.ErrorContains(t, err, cause)
		assert.Empty(t, faulty)
	}
}
