package keys

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
)

// cachedPages writes a file to its disk, and counts its pages in the page cache.
func cachedPages(t *testing.T, path string) uint64 {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Sync())
	var stat unix.Cachestat_t
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs(path, &fs))
	if err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &stat, 0); err != nil || stat.Cache == 0 || fs.Type == unix.TMPFS_MAGIC {
		t.Skipf("the page cache of %s cannot be watched: %v", path, err)
	}
	return stat.Cache
}

func TestDroppedPointsLeaveThePageCache(t *testing.T) {
	sys, keyPath, _ := written(t, 17)
	plain, err := Open(keyPath, sys)
	require.NoError(t, err)
	derivedPath := DerivedPath(keyPath)
	require.NoError(t, plain.WriteDerived(t.Context(), derivedPath, trapdoorDeriver{}, nil))
	derived, err := plain.PreferDerived(t.Context())
	require.NoError(t, err)
	for path, key := range map[string]*ProvingKey{keyPath: plain, derivedPath: derived} {
		// The system drops only whole folios, so write the file again in single pages.
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		file, err := os.Create(path)
		require.NoError(t, err)
		for page := range slices.Chunk(data, os.Getpagesize()) {
			_, err = file.Write(page)
			require.NoError(t, err)
		}
		require.NoError(t, file.Close())

		spec, h := key.Spec(), int(snark.H)
		reader, err := backend.KeyRequest{Key: spec}.OpenPoints(t.Context(), nil)
		require.NoError(t, err)
		before := cachedPages(t, path)
		backend.DropPages(reader, h, 0, spec.PointCount(h))
		pages := spec.PointCount(h) * snark.G1Bytes / os.Getpagesize()
		require.Greater(t, pages, 2)
		assert.InDelta(t, pages, before-cachedPages(t, path), 1, path)
		require.NoError(t, reader.Close())
		backend.DropPages(reader, h, 0, 1) // A device may have abandoned a read.
	}
}
