package gpu

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// hardTuples returns the logarithms of every tuple of -1, 0, 1 and 2 times a point,
// in which operands are equal, opposite or the identity at each level of a table.
// Unrelated points follow, and leave `ragged` in the last tuple.
func hardTuples(size, ragged int) []fr.Element {
	var logs []fr.Element
	for digits, base := range devicetest.Scalars(1, 1<<(2*size)) {
		for j := range size {
			var log fr.Element
			log.SetInt64(int64(digits>>(2*j)&3 - 1))
			logs = append(logs, *log.Mul(&log, &base))
		}
	}
	return append(logs, devicetest.Scalars(2, 13*size+ragged)...)
}

// signedSum adds the logarithms for which plus is true, and subtracts the others.
func signedSum(logs []fr.Element, plus func(i int) bool) (sum fr.Element) {
	for i := range logs {
		if plus(i) {
			sum.Add(&sum, &logs[i])
		} else {
			sum.Sub(&sum, &logs[i])
		}
	}
	return sum
}

// entriesOf returns the logarithms of a table's entries, in the order of their places.
func entriesOf(logs []fr.Element, size int) []fr.Element {
	var first, others []fr.Element
	for tuple := range slices.Chunk(logs, size) {
		for e := range 1 << (size - 1) {
			entry := signedSum(tuple, func(j int) bool { return e<<1>>j&1 == 0 })
			if e < size {
				first = append(first, entry)
			} else {
				others = append(others, entry)
			}
		}
	}
	return append(first, others...)
}

func tabulated(b *devicetest.Bench, group device.Group, logs []fr.Element, size int) device.SignTable {
	table := device.SignTable{Points: devicetest.Put(b, devicetest.Points(group, logs)), Count: len(logs), TupleSize: size}
	table.Extra = b.Alloc(table.ExtraBytes(group))
	b.TabulateSigns(group, table)
	return table
}

func forTableKinds(t *testing.T, test func(t *testing.T, b *devicetest.Bench, group device.Group, size int)) {
	devicetest.Device(t)
	for _, group := range []device.Group{device.G1, device.G2} {
		for _, size := range []int{3, 4} {
			t.Run(fmt.Sprintf("G%d by %d", group+1, size), func(t *testing.T) { test(t, devicetest.NewBench(t), group, size) })
		}
	}
}

func TestSignTablesHoldEverySignedSumAndUndoToDoubles(t *testing.T) {
	forTableKinds(t, func(t *testing.T, b *devicetest.Bench, group device.Group, size int) {
		cases := [][]fr.Element{hardTuples(size, 1)}
		for count := 1; count <= 2*size; count++ {
			cases = append(cases, devicetest.Scalars(3, count))
		}
		for _, logs := range cases {
			table, pointBytes := tabulated(b, group, logs, size), len(logs)*group.AffineBytes()
			got := append(devicetest.Get[byte](b, table.Points, pointBytes), devicetest.Get[byte](b, table.Extra, table.ExtraBytes(group))...)
			require.True(t, slices.Equal(devicetest.Points(group, entriesOf(logs, size)), got), "the table of %d points", len(logs))

			b.UndoSigns(group, table)
			for i := range logs {
				logs[i].Double(&logs[i])
			}
			require.True(t, slices.Equal(devicetest.Points(group, logs), devicetest.Get[byte](b, table.Points, pointBytes)), "%d doubles", len(logs))
		}
	})
}

func TestSignedSumsEqualThoseOfTheLogarithms(t *testing.T) {
	forTableKinds(t, func(t *testing.T, b *devicetest.Bench, group device.Group, size int) {
		const partialCount = 384
		random := rand.New(rand.NewPCG(4, uint64(size)))
		patterns := []func() uint64{func() uint64 { return 0 }, func() uint64 { return ^uint64(0) }, random.Uint64}
		// Equal tuples make a running sum double, and cancel.
		equal := slices.Repeat(devicetest.Scalars(5, 1), 64*size)
		for _, logs := range [][]fr.Element{hardTuples(size, size-1), equal, devicetest.Scalars(6, 1)} {
			table := tabulated(b, group, logs, size)
			partials, total, counter := b.Alloc(partialCount*group.SumBytes()), b.Alloc(group.SumBytes()), b.Alloc(4)
			for number, pattern := range patterns {
				signs := r1cs.NewBitmap(8 * device.SignBytes(len(logs)))
				for i := range signs {
					signs[i] = pattern()
				}
				b.Fill(partials, 0, partialCount*group.SumBytes())
				// The second call must add to what the first left.
				for range 2 {
					b.AddSigned(group, table, devicetest.Put(b, signs), partials, partialCount, counter)
				}
				b.TotalSubset(group, total, partials, partialCount)
				var got, want device.Sum
				got.AddPlanes(group, devicetest.Get[byte](b, total, group.SumBytes()), 0)

				log := signedSum(logs, signs.Get)
				if twice := []fr.Element{*log.Double(&log)}; group == device.G1 {
					want.G1.FromAffine(&devicetest.G1Points(twice)[0])
				} else {
					want.G2.FromAffine(&devicetest.G2Points(twice)[0])
				}
				require.True(t, want.G1.Equal(&got.G1) && want.G2.Equal(&got.G2), "%d points, pattern %d", len(logs), number)
			}
		}
	})
}

func TestPackedSignsAreTheMembersBits(t *testing.T) {
	b, random := devicetest.NewBench(t), rand.New(rand.NewPCG(7, 7))
	const items = 20_000
	members, picked := r1cs.NewBitmap(items), r1cs.NewBitmap(items)
	var w bitWriter
	for i := range members {
		members[i] = []uint64{0, 0, ^uint64(0), random.Uint64(), 1 << (i % 64)}[i%5] & lowBits(items, i)
		picked[i] = []uint64{random.Uint64(), ^uint64(0), random.Uint64()}[i%3]
		w.extract(picked[i], members[i])
	}
	ranks := newSelection(items, func(i int) uint64 { return members[i] })
	first, bytes := ranks.wordOf(0), device.SignBytes(w.count)
	signs := b.Alloc(bytes)
	b.PackSigns(signs, device.Subset{
		Selection: devicetest.Put(b, ranks), Bits: devicetest.Put(b, picked),
		Count: w.count, FirstWord: first, Words: ranks.wordOf(w.count-1) + 1 - first,
	})
	want := make([]byte, bytes)
	copy(want, device.Bytes(w.words))
	require.Equal(t, want, devicetest.Get[byte](b, signs, bytes))
}
