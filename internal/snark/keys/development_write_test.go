package keys

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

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
