package keys

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

func TestAnOpenKeyFileOutlivesItsNameButNotAChangeInPlace(t *testing.T) {
	plain, derivedPath, _ := withDerived(t)
	derived, err := plain.PreferDerived(t.Context())
	require.NoError(t, err)
	for path, key := range map[string]*ProvingKey{plain.path: plain, derivedPath: derived} {
		open := func() frontend.Reader {
			file, err := key.Spec().Source.Open(t.Context())
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, file.Close()) })
			return file
		}
		first, want, got := open(), make([]byte, 96), make([]byte, 96)
		require.Equal(t, first.Identity(), open().Identity())
		require.NoError(t, first.ReadPoints(t.Context(), int(snark.H), 1, want))

		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path+".new", data, 0o600))
		require.NoError(t, os.Rename(path+".new", path))
		require.NoError(t, first.ReadPoints(t.Context(), int(snark.H), 1, got))
		require.Equal(t, want, got)

		second := open()
		require.NotEqual(t, first.Identity(), second.Identity())
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
		requireBadKey(t, second.ReadPoints(t.Context(), int(snark.H), 1, got), path, "changed in place")
	}
}

func TestNoDescriptorLeftIsNotABadKey(t *testing.T) {
	key, path, _ := withDerived(t)
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	_, plainErr := Open(key.path, key.sys)
	_, derivedErr := key.OpenDerived(t.Context(), path)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	for _, err := range []error{plainErr, derivedErr} {
		require.True(t, hostmem.IsShortage(err), err)
		require.NotErrorIs(t, err, snark.ErrBadKey)
		require.NotContains(t, err.Error(), "remove it")
	}
}
