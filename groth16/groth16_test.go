package groth16_test

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
)

func prove(t *testing.T, pk *groth16.ProvingKey, sample testcircuit.Sample) groth16.Proof {
	key, err := cpu.Open().LoadKey(t.Context(), backend.KeyRequest{Key: (*keys.ProvingKey)(pk).Spec()})
	require.NoError(t, err)
	defer key.Close()
	run := key.Enqueue(sample.Witness.Buffer, backend.RunOptions{SumUnused: true})
	require.NoError(t, run.Upload())
	defer run.Release()
	require.NoError(t, run.Compute(t.Context(), backend.ComputeOptions{}))
	sums, err := run.Collect()
	require.NoError(t, err)
	return groth16.Proof((*snark.VerifyingKey)(pk.VerifyingKey()).Assemble(sums, snark.Blinding{}))
}

func TestAKeyInMemoryAndItsFileAreTheSameKey(t *testing.T) {
	sample, path := testcircuit.New(t, 3, 1), filepath.Join(t.TempDir(), "sample.params")
	computed, err := groth16.DevelopmentKey(t.Context(), sample.Circuit)
	require.NoError(t, err)
	require.NoError(t, computed.WriteFile(t.Context(), path))
	require.ErrorIs(t, computed.WriteFile(t.Context(), path), fs.ErrExist)
	opened, err := groth16.OpenProvingKey(path, sample.Circuit)
	require.NoError(t, err)
	proof := prove(t, opened, sample)
	require.Equal(t, prove(t, computed, sample), proof)

	read, err := groth16.ReadVerifyingKey(path)
	require.NoError(t, err)
	vk, err := groth16.ParseVerifyingKey(read.Bytes())
	require.NoError(t, err)
	require.True(t, vk.Insecure())
	require.Len(t, sample.Inputs, vk.Inputs())
	require.NoError(t, vk.Verify(proof, sample.Inputs))
	require.ErrorIs(t, vk.Verify(proof, testcircuit.New(t, 3, 2).Inputs), groth16.ErrInvalidProof)
}

func TestBadKeysMatchErrBadKey(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	_, parseErr := groth16.ParseVerifyingKey([]byte("short"))
	_, readErr := groth16.ReadVerifyingKey(absent)
	_, openErr := groth16.OpenProvingKey(absent, testcircuit.New(t, 1, 1).Circuit)
	for _, err := range []error{parseErr, readErr, openErr} {
		require.ErrorIs(t, err, groth16.ErrBadKey)
	}
	require.ErrorIs(t, openErr, fs.ErrNotExist)
}
