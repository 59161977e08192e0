package snarkpack

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/snark"
)

func openBytes(t testing.TB, file []byte) (*SRS, error) {
	path := filepath.Join(t.TempDir(), "test.srs")
	require.NoError(t, os.WriteFile(path, file, 0o600))
	return Open(path)
}

func developmentFile(t testing.TB, n int) []byte {
	file, err := DevelopmentFile(t.Context(), n)
	require.NoError(t, err)
	return file
}

func TestFileEqualsComputedSRS(t *testing.T) {
	srs, err := openBytes(t, developmentFile(t, 4))
	require.NoError(t, err)
	require.True(t, srs.Insecure())
	for _, n := range []int{2, 4, 1} { // the points are loaded in two goes, then reused
		f := newFixture(t, n)
		want := f.mustAggregate(t)
		f.srs = srs
		require.Equal(t, want, f.mustAggregate(t))
	}
	require.NoError(t, srs.CheckPowers(t.Context()))
	require.ErrorContains(t, srs.CheckCapacity(5), "serves up to 4 proofs, and there are 5")
}

// The published file has far more points than an aggregate can use, and not a power of two.
func TestLongFileIsReadInPart(t *testing.T) {
	const count, filled = 2*MaxProofs + 1001, 4
	short := developmentFile(t, 2)
	var long []byte
	for _, size := range []int{g1Bytes, g1Bytes, g2Bytes, g2Bytes} {
		long = slices.Concat(binary.BigEndian.AppendUint32(long, count), short[countBytes:][:filled*size], make([]byte, (count-filled)*size))
		short = short[countBytes+filled*size:]
	}
	f := newFixture(t, 2)
	want := f.mustAggregate(t)
	var err error
	f.srs, err = openBytes(t, long)
	require.NoError(t, err)
	require.Equal(t, MaxProofs, f.srs.capacity)
	require.Equal(t, want, f.mustAggregate(t))
}

func TestDamagedSRSIsBlamed(t *testing.T) {
	file := developmentFile(t, 4)
	const negate = 0x20 // the flag for the sign of y
	power := func(i int) int { return countBytes + i*g1Bytes }
	firstInG2 := 2*power(8) + countBytes
	flipped := func(at int, bits byte) []byte {
		changed := slices.Clone(file)
		changed[at] ^= bits
		return changed
	}
	for name, damaged := range map[string][]byte{
		"empty":              {},
		"cut off":            file[:len(file)-1],
		"huge count":         flipped(0, 0x80),
		"no points":          make([]byte, 16),
		"wrong generator":    flipped(power(0), negate),
		"wrong secret":       flipped(power(1), negate),
		"wrong power in G1":  flipped(power(5), negate),
		"wrong power in G2":  flipped(firstInG2+3*g2Bytes, negate),
		"changed coordinate": flipped(power(6)+20, 1),
		"not compressed":     flipped(power(2), 0x80),
	} {
		f := newFixture(t, 4)
		var err error
		if f.srs, err = openBytes(t, damaged); err == nil {
			require.ErrorIs(t, f.srs.CheckPowers(t.Context()), snark.ErrBadKey, name)
			_, err = f.aggregate(t)
		}
		require.ErrorIs(t, err, snark.ErrBadKey, name)
		require.ErrorContains(t, err, "test.srs: it is damaged", name)
	}
}

func FuzzReadSRS(f *testing.F) {
	f.Add(developmentFile(f, 2))
	f.Fuzz(func(t *testing.T, file []byte) {
		vectors, powers, err := readVectors(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(slices.Concat(vectors[:]...)), len(file))
		srs, err := newSRS("fuzzed", Padded(powers+1)/4, vectors)
		if err == nil {
			err = srs.CheckPowers(t.Context())
		}
		require.ErrorIs(t, cmp.Or(err, snark.ErrBadKey), snark.ErrBadKey)
	})
}
