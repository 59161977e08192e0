// Package sectortest writes the files of sectors, for tests.
package sectortest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// filledNodes at the start of each tree's share of a replica are random. The rest is a hole.
const filledNodes = 4096

// A row is some nodes, and then one value up to its width.
type row struct {
	start []fr.Element
	rest  fr.Element
	width uint64
}

// parents hashes a node at a time, and so shares no batching with the reader.
func (r row) parents(arity int) row {
	padding := slices.Repeat([]fr.Element{r.rest}, arity)
	above := row{rest: vanilla.Poseidon.Hash(padding...), width: r.width / uint64(arity)}
	for children := range slices.Chunk(r.start, arity) {
		above.start = append(above.start, vanilla.Poseidon.Hash(slices.Concat(children, padding)[:arity]...))
	}
	return above
}

func encode(nodes ...fr.Element) (data []byte) {
	for _, node := range nodes {
		b := fil.Bytes(node)
		data = append(data, b[:]...)
	}
	return data
}

// Write makes a sector in store, with Lotus's paths. Its replica is sparse, so any size is
// quick. Its tree files lack that many rows above the leaves, or all but the root.
func Write(t testing.TB, store string, size fil.SectorSize, number uint64, rowsToDiscard int) sector.Files {
	t.Helper()
	name, rng := fmt.Sprintf("s-t01000-%d", number), rand.New(rand.NewPCG(number, uint64(size)))
	random := func() fr.Element { return fr.Element{rng.Uint64(), rng.Uint64(), rng.Uint64(), rng.Uint64() >> 2} }
	f := sector.Files{Number: number, Size: size, Sealed: filepath.Join(store, "sealed", name), Cache: filepath.Join(store, "cache", name)}
	require.NoError(t, os.MkdirAll(filepath.Dir(f.Sealed), 0o755))
	require.NoError(t, os.MkdirAll(f.Cache, 0o755))
	sealed, err := os.Create(f.Sealed)
	require.NoError(t, err)
	defer sealed.Close()
	require.NoError(t, sealed.Truncate(int64(size)))

	var top row
	names := sector.TreeFiles(size)
	for i, name := range names {
		r := row{width: size.Nodes() / uint64(len(names))}
		for range min(r.width, filledNodes) {
			r.start = append(r.start, random())
		}
		_, err := sealed.WriteAt(encode(r.start...), int64(i)*int64(r.width)*fil.NodeBytes)
		require.NoError(t, err)
		var rows []byte
		for height := 1; r.width > 1; height++ {
			if r = r.parents(8); height > rowsToDiscard || r.width == 1 {
				rows = slices.Concat(rows, encode(r.start...), bytes.Repeat(encode(r.rest), int(r.width)-len(r.start)))
			}
		}
		require.NoError(t, os.WriteFile(filepath.Join(f.Cache, name), rows, 0o644))
		top.start = append(top.start, r.start[0])
	}
	for len(top.start) > 1 {
		top = top.parents(min(len(top.start), 8))
	}
	commC := random()
	require.NoError(t, os.WriteFile(filepath.Join(f.Cache, "p_aux"), encode(commC, top.start[0]), 0o644))
	f.CommR = vanilla.CommR(commC, top.start[0])
	return f
}

// FlipBit changes the lowest bit of a file's byte.
func FlipBit(t testing.TB, path string, offset int64) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	var b [1]byte
	_, err = file.ReadAt(b[:], offset)
	require.NoError(t, err)
	b[0] ^= 1
	_, err = file.WriteAt(b[:], offset)
	require.NoError(t, err)
}
