package keys

import (
	"context"
	"crypto/sha256"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/backend/cpu"
)

func TestBothFilesFromTheTrapdoorEqualThoseMadeInTurn(t *testing.T) {
	want, _, _ := withDerived(t)
	key, err := Development(t.Context(), want.sys)
	require.NoError(t, err)
	for _, hostBytes := range []int64{0, 1 << 40} {
		path := filepath.Join(t.TempDir(), "key.params")
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, key.WriteWithDerived(ctx, path, cpu.Open(), hostBytes, func(_, _ int64) { cancel() }), context.Canceled)
		require.NoFileExists(t, path)
		require.NoFileExists(t, DerivedPath(path))

		require.NoError(t, key.WriteWithDerived(t.Context(), path, cpu.Open(), hostBytes, nil))
		for got, want := range map[string]string{path: want.path, DerivedPath(path): DerivedPath(want.path)} {
			gotData, err := os.ReadFile(got)
			require.NoError(t, err)
			wantData, err := os.ReadFile(want)
			require.NoError(t, err)
			if got != path {
				clear(wantData[32:64]) // the digest of the .params file
			}
			require.Equal(t, wantData, gotData, got)
		}
		plain, err := Open(path, want.sys)
		require.NoError(t, err)
		derived, err := plain.PreferDerived(t.Context())
		require.NoError(t, err)
		require.NoError(t, derived.CheckDerived(t.Context(), nil))
	}
}

func TestAFileIsHashedInOrderHoweverItIsWritten(t *testing.T) {
	const start, piece, pieces = 160, 1<<20 + 7, 13
	data := make([]byte, start+piece*pieces)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	file, err := createHashed(filepath.Join(t.TempDir(), "file"), start, int64(len(data)))
	require.NoError(t, err)
	defer file.Discard()
	h := sha256.New()
	var hasher errgroup.Group
	hasher.Go(func() error { return file.hashInto(t.Context(), h) })
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(pieces) {
		require.NoError(t, file.put(data[start+i*piece:][:piece], int64(start+i*piece)))
	}
	require.NoError(t, hasher.Wait())
	require.Equal(t, sha256.Sum256(data[start:]), digest(h.Sum(nil)))
}
