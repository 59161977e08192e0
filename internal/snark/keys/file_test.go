package keys

import (
	"bytes"
	"context"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

// written returns a small circuit, and the path and contents of its key.
func written(t testing.TB, passes int) (*r1cs.System, string, []byte) {
	sys, path := testcircuit.New(t, passes, 1).System, filepath.Join(t.TempDir(), "sample.params")
	key, err := Development(t.Context(), sys)
	require.NoError(t, err)
	require.NoError(t, key.Write(t.Context(), path, cpu.Open(), nil))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.EqualValues(t, key.Size(), len(data))
	return sys, path, data
}

func requireBadKey(t *testing.T, err error, path, cause string) {
	t.Helper()
	require.ErrorIs(t, err, snark.ErrBadKey)
	require.ErrorContains(t, err, path)
	require.ErrorContains(t, err, cause)
}

func TestAKeySurvivesACopyWithoutItsTrailer(t *testing.T) {
	sys, path, data := written(t, 2)
	require.NoError(t, os.WriteFile(path, append(slices.Clone(data), "a ceremony's transcript"...), 0o600))
	key, err := Open(path, sys)
	require.NoError(t, err)
	require.True(t, key.VerifyingKey().Insecure())
	require.NoError(t, key.CheckPoints(t.Context(), nil))
	require.NoError(t, key.Write(t.Context(), path+"2", cpu.Open(), nil))
	copied, err := os.ReadFile(path + "2")
	require.NoError(t, err)
	require.Equal(t, data, copied)

	vk, err := ReadVerifyingKey(path)
	require.NoError(t, err)
	require.True(t, bytes.HasPrefix(data, vk.Bytes()))
}

func TestACutOffKeyIsRefusedAtOpen(t *testing.T) {
	sys, path, data := written(t, 1)
	l := layoutOf(sys)
	sizes := []int64{0, 322, int64(l.vkBytes()) - 1, l.size - 1, l.size - 96*int64(l.points(snark.B2))}
	for _, start := range l.start {
		sizes = append(sizes, start-countBytes, start-1, start, start+96)
	}
	for _, size := range sizes {
		require.NoError(t, os.WriteFile(path, data[:size], 0o600))
		_, err := Open(path, sys)
		requireBadKey(t, err, path, "cut off")
	}
}

func TestOtherFilesAreRefusedAtOpen(t *testing.T) {
	sys, path, data := written(t, 1)
	_, err := Open(path, testcircuit.New(t, 2, 1).System)
	requireBadKey(t, err, path, "another circuit: it has 4 inputs, and this circuit has 5")

	for s, start := range layoutOf(sys).start {
		changed := slices.Clone(data)
		changed[start-countBytes] = 0xff
		require.NoError(t, os.WriteFile(path, changed, 0o600))
		_, err = Open(path, sys)
		requireBadKey(t, err, path, "unfinished or damaged: section "+snark.Section(s).String()+" claims 4278")
	}
	changed := slices.Clone(data)
	changed[snark.HeadBytes-1] ^= 1
	require.NoError(t, os.WriteFile(path, changed, 0o600))
	_, err = Open(path, sys)
	requireBadKey(t, err, path, "unfinished or damaged")

	require.NoError(t, os.WriteFile(path, data, 0o600))
	_, err = Open(path, testcircuit.Build(t, func(b *synth.Builder) {
		for range sys.Inputs - 1 {
			b.Input(fr.One())
		}
	}).System)
	requireBadKey(t, err, path, "another circuit: section ")

	require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("<html>"), 200), 0o600))
	_, err = Open(path, sys)
	requireBadKey(t, err, path, "not a Groth16 key")

	_, err = Open(filepath.Dir(path), sys)
	requireBadKey(t, err, filepath.Dir(path), "not a regular file")

	_, err = Open(path+"-absent", sys)
	requireBadKey(t, err, path, "no such file")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestWhatAnInterruptedDownloaderLeavesIsCalledUnfinished(t *testing.T) {
	sys, path, data := written(t, 1)
	l := layoutOf(sys)
	for _, from := range append(l.start[:], countBytes) {
		for _, to := range []int64{max(from+96, snark.HeadBytes), l.size} {
			changed := slices.Clone(data)
			clear(changed[from-countBytes : to])
			require.NoError(t, os.WriteFile(path, changed, 0o600))
			_, err := Open(path, sys)
			requireBadKey(t, err, path, "unfinished or damaged")
			require.ErrorContains(t, err, "fetch or make it again")
		}
	}
}

func TestAnyFlippedBitIsFound(t *testing.T) {
	sys, path, data := written(t, 1)
	random := rand.New(rand.NewPCG(5, 6))
	for trial := range 60 {
		at := random.IntN(len(data))
		if trial < 8 { // the flags, and the top of a coordinate
			at = int(layoutOf(sys).start[snark.A])
		}
		changed := slices.Clone(data)
		changed[at] ^= 1 << (trial % 8)
		require.NoError(t, os.WriteFile(path, changed, 0o600))
		key, err := Open(path, sys)
		if err == nil {
			requireBadKey(t, key.CheckPoints(t.Context(), nil), path, "damaged: point")
			_, err = cpu.Open().LoadKey(t.Context(), backend.KeyRequest{Key: key.Spec()})
		}
		requireBadKey(t, err, path, "")
	}
}

func TestAFileThatChangesAfterOpenIsRefused(t *testing.T) {
	sys, path, data := written(t, 1)
	key, err := Open(path, sys)
	require.NoError(t, err)
	src, err := key.reopen()
	require.NoError(t, err)
	defer src.Close()
	require.NoError(t, os.Truncate(path, 2000))
	requireBadKey(t, src.ReadPoints(t.Context(), int(snark.L), 0, make([]byte, 96)), path, "cut off in section l")

	copy(data, data[snark.G1Bytes:2*snark.G1Bytes]) // β for α makes another valid verifying key
	require.NoError(t, os.WriteFile(path, data, 0o600))
	_, err = cpu.Open().LoadKey(t.Context(), backend.KeyRequest{Key: key.Spec()})
	requireBadKey(t, err, path, "replaced")
}

func TestWriteNeitherReplacesNorLeavesPartOfAFile(t *testing.T) {
	sys, path, _ := written(t, 1)
	key, err := Development(t.Context(), sys)
	require.NoError(t, err)
	require.ErrorIs(t, key.Write(t.Context(), path, cpu.Open(), nil), fs.ErrExist)

	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	err = key.Write(ctx, filepath.Join(dir, "key"), cpu.Open(), func(_, _ int64) { cancel() })
	require.ErrorIs(t, err, context.Canceled)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func FuzzParams(f *testing.F) {
	sys, _, valid := written(f, 1)
	f.Add(valid)
	f.Add(valid[:len(valid)/2])
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "fuzz.params")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		key, err := Open(path, sys)
		if err == nil {
			require.GreaterOrEqual(t, len(data), len(valid))
			err = key.CheckPoints(t.Context(), nil)
		}
		if bytes.HasPrefix(data, valid) {
			require.NoError(t, err)
		} else if err != nil {
			require.ErrorIs(t, err, snark.ErrBadKey)
		}
	})
}
