package msm

import (
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

const negate = 1 << 31

// plainEntries returns the entries of each of the batch's buckets, by index.
func plainEntries[S ~[4]uint64](curve device.Curve, batch device.Batch, scalars []S, bias [4]uint64) [][]uint32 {
	var biasValue, value, field big.Int
	for _, word := range slices.Backward(bias[:]) {
		biasValue.Lsh(&biasValue, 64).Add(&biasValue, value.SetUint64(word))
	}
	order, halfOrder := curve.Order(), new(big.Int).Rsh(curve.Order(), 1)
	buckets, half := make([][]uint32, batch.Buckets()), 1<<(batch.Bits-1)
	for i, scalar := range scalars[batch.First:][:batch.Count] {
		entry := uint32(i)
		if value.Set(curve.Integer(scalar)); value.Cmp(halfOrder) > 0 {
			value.Sub(&value, order)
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
func sortOn[S ~[4]uint64](t *testing.T, b *devicetest.Bench, group device.Group, batch device.Batch, scalars []S) (device.Sorted, [4]uint64) {
	t.Helper()
	bias, prepared := (&plan{batches: []device.Batch{batch}}).bias(), b.Alloc(device.PreparedBytes(len(scalars)))
	scratch, err := b.Card.MSMScratchBytes(group, batch)
	require.NoError(t, err)
	b.PrepareScalars(group.Curve(), prepared, device.Scalars{A: devicetest.Put(b, scalars), Count: batch.First + batch.Count, AScale: group.Curve().One()}, bias)
	return b.SortBatch(group, batch, prepared, b.Alloc(scratch)), bias
}

func TestSortGroupsEntriesByBucket(t *testing.T) { onEachCurve(t, checkSort) }

func checkSort(t *testing.T, curve device.Curve) {
	n := 1<<20 + 100
	if devicetest.Slow(t) {
		n = 120_001
	}
	if curve != device.BLS12381 {
		n = 9100 // Only the digits depend on the curve.
	}
	uniform := devicetest.ScalarsOf(curve, 9, n)
	copy(uniform[40:], devicetest.EdgeScalarsOf(curve))
	for name, input := range map[string]struct {
		scalars []device.Scalar
		batch   device.Batch
	}{
		"many slabs":          {uniform, device.Batch{Count: n, FirstBit: 20, Bits: 13, Windows: 2}},
		"a range, at the top": {uniform, device.Batch{First: 37, Count: 9000, FirstBit: curve.ScalarBits() - 12, Bits: 4, Windows: 3}},
		"a wide window":       {uniform, device.Batch{Count: 300, FirstBit: 50, Bits: 18, Windows: 1}},
		"a crowded bucket":    {cycle(n, uniform[0]), device.Batch{Count: n, Bits: 9, Windows: 1}},
		"mostly zeros":        {cycle(n, append(make([]device.Scalar, 9), uniform[:2]...)...), device.Batch{Count: n, Bits: 9, Windows: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			b, batch := devicetest.NewBench(t), input.batch
			sorted, bias := sortOn(t, b, curve.G1(), batch, input.scalars)
			bounds := devicetest.Get[[2]uint32](b, sorted.Bounds, batch.Buckets())
			entries := devicetest.Get[uint32](b, sorted.Entries, batch.Count*batch.Windows)
			for bucket, want := range plainEntries(curve, batch, input.scalars, bias) {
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
