package msm

import (
	"math/big"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

const negate = 1 << 31

// plainEntries returns the entries of each of the batch's buckets, by index.
func plainEntries(batch device.Batch, scalars fr.Vector, bias [4]uint64) [][]uint32 {
	var biasValue, value, field big.Int
	for _, word := range slices.Backward(bias[:]) {
		biasValue.Lsh(&biasValue, 64).Add(&biasValue, value.SetUint64(word))
	}
	buckets, half := make([][]uint32, batch.Buckets()), 1<<(batch.Bits-1)
	for i, scalar := range scalars[batch.First:][:batch.Count] {
		entry := uint32(i)
		if scalar.BigInt(&value); scalar.LexicographicallyLargest() {
			value.Sub(&value, fr.Modulus())
		}
		value.Add(&value, &biasValue).Rsh(&value, uint(batch.FirstBit))
		for window := range batch.Windows {
			switch digit := int(field.Mod(&value, big.NewInt(int64(2*half))).Int64()) - half; {
			case digit > 0:
				buckets[window*half+digit] = append(buckets[window*half+digit], entry)
			case digit < 0:
				buckets[window*half+-digit%half] = append(buckets[window*half+-digit%half], entry^negate)
			}
			value.Rsh(&value, uint(batch.Bits))
		}
	}
	return buckets
}

// sortOn sorts a batch of the scalars, and returns their bias too.
func sortOn(t *testing.T, b *devicetest.Bench, group device.Group, batch device.Batch, scalars fr.Vector) (device.Sorted, [4]uint64) {
	t.Helper()
	bias, prepared := (&plan{batches: []device.Batch{batch}}).bias(), b.Alloc(device.PreparedBytes(len(scalars)))
	scratch, err := b.Card.MSMScratchBytes(group, batch)
	require.NoError(t, err)
	b.PrepareScalars(group.Curve(), prepared, device.Scalars{A: devicetest.Put(b, scalars), Count: batch.First + batch.Count, AScale: fr.One()}, bias)
	return b.SortBatch(group, batch, prepared, b.Alloc(scratch)), bias
}

func TestSortGroupsEntriesByBucket(t *testing.T) {
	n := 1<<20 + 100
	if devicetest.Slow(t) {
		n = 120_001
	}
	uniform := devicetest.Scalars(9, n)
	copy(uniform[40:], devicetest.EdgeScalars())
	for name, input := range map[string]struct {
		scalars fr.Vector
		batch   device.Batch
	}{
		"many slabs":          {uniform, device.Batch{Count: n, FirstBit: 20, Bits: 13, Windows: 2}},
		"a range, at the top": {uniform, device.Batch{First: 37, Count: 9000, FirstBit: 243, Bits: 4, Windows: 3}},
		"a wide window":       {uniform, device.Batch{Count: 300, FirstBit: 50, Bits: 18, Windows: 1}},
		"a crowded bucket":    {cycle(n, uniform[0]), device.Batch{Count: n, Bits: 9, Windows: 1}},
		"mostly zeros":        {cycle(n, append(make(fr.Vector, 9), uniform[:2]...)...), device.Batch{Count: n, Bits: 9, Windows: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			b, batch := devicetest.NewBench(t), input.batch
			sorted, bias := sortOn(t, b, device.G1, batch, input.scalars)
			bounds := devicetest.Get[[2]uint32](b, sorted.Bounds, batch.Buckets())
			entries := devicetest.Get[uint32](b, sorted.Entries, batch.Count*batch.Windows)
			for bucket, want := range plainEntries(batch, input.scalars, bias) {
				got := entries[bounds[bucket][0]:bounds[bucket][1]]
				slices.Sort(got)
				slices.Sort(want)
				if !slices.Equal(want, got) {
					require.Failf(t, "wrong entries", "bucket %d has %d, for %d", bucket, len(got), len(want))
				}
			}
		})
	}
}
