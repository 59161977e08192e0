package filecoin_test

import (
	"errors"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

func TestValidateSeal(t *testing.T) {
	for _, name := range []string{"porep-2KiB-v1_1", "porep-2KiB-ni"} {
		f := load(t, name)
		id := f.sealInfo(nil).SectorID
		require.NoError(t, filecoin.ValidateSeal(t.Context(), f.File(t), id.Number, id.Miner))
		err := filecoin.ValidateSeal(t.Context(), f.File(t), id.Number, id.Miner+1)
		require.ErrorIs(t, err, engine.ErrBadInput)
		assert.ErrorContains(t, err, "replica id")
	}
}

func TestValidateUpdate(t *testing.T) {
	f := load(t, "snap-2KiB")
	i, proofs := f.updateInfo(nil), f.Payloads(t)
	before, after, data := i.OldSealedSectorCID, i.NewSealedSectorCID, i.NewUnsealedSectorCID
	require.NoError(t, filecoin.ValidateUpdate(t.Context(), i.UpdateProofType, before, after, data, proofs))
	assert.ErrorContains(t, filecoin.ValidateUpdate(t.Context(), i.UpdateProofType, after, before, data, proofs), "comm_r_old")
	assert.ErrorContains(t, filecoin.ValidateUpdate(t.Context(), i.UpdateProofType, before, data, after, proofs), "the new sealed CID")
	assert.ErrorContains(t, filecoin.ValidateUpdate(t.Context(), 3, before, after, data, proofs), "32GiB")
	proofs[0][0] ^= 1
	assert.ErrorIs(t, filecoin.ValidateUpdate(t.Context(), i.UpdateProofType, before, after, data, proofs), engine.ErrBadInput)
}

func TestValidatePoSt(t *testing.T) {
	for _, name := range []string{"winning-post-2KiB", "window-post-2KiB-v1-3", "window-post-2KiB-v1_1-3"} {
		f := load(t, name)
		proofType, proofs := abi.RegisteredPoStProof(f.RegisteredProof), f.Payloads(t)
		require.NoError(t, filecoin.ValidatePoSt(t.Context(), proofType, f.Randomness[:], proofs))
		assert.ErrorContains(t, filecoin.ValidatePoSt(t.Context(), proofType, nil, proofs), "has 0 bytes")
		assert.ErrorIs(t, filecoin.ValidatePoSt(t.Context(), -1, f.Randomness[:], proofs), engine.ErrBadInput)

		last := len(proofs) - 1
		proofs[last][8] ^= 1 // in comm_r
		sectors, ok := errors.AsType[*filecoin.SectorsError](filecoin.ValidatePoSt(t.Context(), proofType, f.Randomness[:], proofs))
		require.True(t, ok, name)
		require.Len(t, sectors.Bad, 1)
		assert.Equal(t, last, sectors.Bad[0].Index)
		assert.EqualValues(t, f.Sectors[last].Number, sectors.Bad[0].Number)
	}
}
