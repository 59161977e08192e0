package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATimelineReplacesNoKey(t *testing.T) {
	keys := t.TempDir()
	bench := func(timeline string) error {
		args := strings.Fields("-circuit poseidon -log-size 10 -provers kiln -backend cpu -runs 1 -sustain 0")
		return run(t.Context(), append(args, "-keys", keys, "-timeline", timeline), io.Discard, io.Discard)
	}
	contents := func(path string) []byte {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return data
	}
	fresh := filepath.Join(keys, "timeline")
	require.NoError(t, bench(fresh))
	require.NotEmpty(t, contents(fresh))

	key, link := filepath.Join(keys, "poseidon-bls12-381-10-insecure", provingKeyFile), filepath.Join(keys, "link")
	require.NoError(t, os.Symlink(key, link))
	before := contents(key)
	for _, timeline := range []string{key, link} {
		require.ErrorIs(t, bench(timeline), fs.ErrExist)
		require.Equal(t, before, contents(key))
	}
}
