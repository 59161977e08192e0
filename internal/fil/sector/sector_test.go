package sector_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/sector/sectortest"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestProofsEqualTheReferences(t *testing.T) {
	caches, err := filepath.Glob(filepath.Join(conformance.RealData(t, "sectors"), "*", "cache*"))
	require.NoError(t, err)
	require.NotEmpty(t, caches)
	for _, cache := range caches {
		dir := filepath.Dir(cache)
		var known struct {
			Sector  uint64
			Size    fil.SectorSize    `json:"sector_size"`
			CommR   conformance.Value `json:"comm_r"`
			Vanilla []struct {
				File       string
				Challenges []uint64
			}
		}
		require.NoError(t, json.Unmarshal(contents(t, dir, "sector.json"), &known))
		commR, err := fil.Sealed().FromBytes(known.CommR[:])
		require.NoError(t, err)
		files := sector.Files{Number: known.Sector, Size: known.Size, CommR: commR, Sealed: filepath.Join(dir, "sealed"), Cache: cache}
		for _, v := range known.Vanilla {
			t.Run(filepath.Join(filepath.Base(dir), filepath.Base(cache), v.File), func(t *testing.T) {
				proofs, err := sector.Reader{}.VanillaProofs(t.Context(), []sector.Request{{Files: files, Challenges: v.Challenges}})
				require.NoError(t, err)
				assert.True(t, bytes.Equal(contents(t, dir, v.File), proofs[0]))
			})
		}
		assert.NoError(t, sector.Reader{}.Check(t.Context(), files, 0, func(_, _ int64) {}))
	}
}

func contents(t testing.TB, dir, name string) []byte {
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return data
}

// challenged returns what a WindowPoSt with zero randomness asks of a sector.
func challenged(f sector.Files) sector.Request {
	claim := statement.PoSt{Proof: fil.Circuit{Kind: fil.WindowPoSt, Size: f.Size}.Usual(), Sectors: []statement.Sector{{Number: f.Number}}}
	return sector.Request{Files: f, Challenges: claim.Challenges(0)}
}

func TestProofsAreValidForEverySizeAndLayout(t *testing.T) {
	for size, layouts := range map[fil.SectorSize][]int{
		fil.Size2KiB: {0, 2}, fil.Size8MiB: {0, 1, 2}, fil.Size512MiB: {2}, fil.Size32GiB: {3}, fil.Size64GiB: {3},
	} {
		for _, discarded := range layouts {
			t.Run(fmt.Sprint(size, "-", discarded), func(t *testing.T) {
				req := challenged(sectortest.Write(t, t.TempDir(), size, 5, discarded))
				proofs, err := sector.Reader{}.VanillaProofs(t.Context(), []sector.Request{req})
				require.NoError(t, err)
				parsed, err := task.Parse(t.Context(), task.Request{Payloads: proofs})
				require.NoError(t, err)
				assert.Equal(t, req.CommR, parsed.Inputs[0][0])

				// The chain's challenges fall in a large replica's hole, so also open nodes that differ.
				req.Challenges = []uint64{0, 1, 9, 63, size.Nodes() / 2, size.Nodes()/2 + 20, size.Nodes() - 1, 7, 8, 40}
				proofs, err = sector.Reader{}.VanillaProofs(t.Context(), []sector.Request{req})
				require.NoError(t, err)
				_, err = task.Parse(t.Context(), task.Request{Payloads: proofs})
				assert.ErrorContains(t, err, "are sound, but open other nodes")
			})
		}
	}
}

func TestDamageIsBlamedOnItsFileAndItsSector(t *testing.T) {
	const size, tree = fil.SectorSize(32 << 10), "sc-02-data-tree-r-last-1.dat" // with 16 trees of 64 leaves
	flip := func(offset int64) func(string) { return func(path string) { sectortest.FlipBit(t, path, offset) } }
	write := func(data []byte) func(string) {
		return func(path string) { require.NoError(t, os.WriteFile(path, data, 0o644)) }
	}
	remove := func(path string) { require.NoError(t, os.Remove(path)) }
	store := t.TempDir()
	sound := sectortest.Write(t, store, size, 1, 0)
	for _, c := range []struct {
		file  string
		spoil func(path string)
		cause string
	}{
		{"", remove, "s-t01000-2: no such file"},
		{"", flip(65 * 32), "s-t01000-2 is damaged in the 256 bytes from 2048"},
		{"", write(bytes.Repeat([]byte{0xff}, int(size))), "s-t01000-2 is damaged"},
		{"", write(contents(t, "", sound.Sealed)), "or is another sector's"},
		{"", write(make([]byte, 2100)), "s-t01000-2 has only 2100 bytes"},
		{"p_aux", remove, "p_aux: no such file"},
		{"p_aux", write(nil), "p_aux has only 0 bytes"},
		{"p_aux", flip(3), "p_aux does not hash"},
		{"p_aux", flip(40), "p_aux does not hash"},
		{"p_aux", write(contents(t, sound.Cache, "p_aux")), "p_aux does not hash"},
		{tree, remove, tree + ": no such file"},
		{tree, func(path string) { remove(path); require.NoError(t, os.Mkdir(path, 0o755)) }, "not a regular file"},
		{tree, flip(0), tree + " is damaged"},
		{tree, flip(7 * 32), tree + " is damaged"},
		{tree, flip(8 * 32), "a tree file is damaged"},
		{tree, write(make([]byte, 64)), tree + " has 64 bytes"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			spoiled := sectortest.Write(t, t.TempDir(), size, 2, 0)
			if c.file == "" {
				c.spoil(spoiled.Sealed)
			} else {
				c.spoil(filepath.Join(spoiled.Cache, c.file))
			}
			proofs, err := sector.Reader{}.VanillaProofs(t.Context(), []sector.Request{{Files: sound, Challenges: []uint64{66}}, {Files: spoiled, Challenges: []uint64{66}}})
			var faulty *task.SectorsError
			require.ErrorAs(t, err, &faulty)
			require.Len(t, faulty.Bad, 1)
			assert.EqualValues(t, 2, faulty.Bad[0].Number)
			assert.ErrorContains(t, faulty.Bad[0].Err, c.cause)
			assert.NotEmpty(t, proofs[0])
		})
	}
}

func TestCheckFindsAFlippedBitAnywhere(t *testing.T) {
	f := sectortest.Write(t, t.TempDir(), 16<<10, 1, 0)
	var scanned atomic.Int64
	require.NoError(t, sector.Reader{}.Check(t.Context(), f, 0, func(bytes, _ int64) { scanned.Add(bytes) }))
	assert.EqualValues(t, f.Size, scanned.Load())
	paths, err := filepath.Glob(f.Cache + "/*")
	require.NoError(t, err)
	for _, path := range append(paths, f.Sealed) {
		size := int64(len(contents(t, "", path)))
		for offset := size - 1; offset >= 0; offset -= size/7 + 32 {
			sectortest.FlipBit(t, path, offset)
			assert.ErrorIs(t, sector.Reader{}.Check(t.Context(), f, 0, func(_, _ int64) {}), snark.ErrBadInput, "%s at %d", path, offset)
			sectortest.FlipBit(t, path, offset)
		}
	}
}

func TestCheckReachesLaterParts(t *testing.T) {
	if testing.Short() {
		t.Skip("it hashes 64 MiB")
	}
	f := sectortest.Write(t, t.TempDir(), fil.Size512MiB, 1, 2)
	sectortest.FlipBit(t, f.Sealed, 32<<20)
	assert.ErrorContains(t, sector.Reader{}.Check(t.Context(), f, 0, func(_, _ int64) {}), "the 16384 bytes from 33554432")
}
