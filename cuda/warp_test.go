package cuda_test

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// warpResults returns what ProbeWarp writes for a lane of a warp that starts at thread first.
func warpResults(warp []uint32, first, lane int) [8]uint32 {
	lanesWhere := func(holds func(uint32) bool) (lanes uint32) {
		for i, value := range warp {
			if holds(value) {
				lanes |= 1 << i
			}
		}
		return lanes
	}
	own := warp[lane]
	results := [8]uint32{
		lanesWhere(func(v uint32) bool { return v%2 == 1 }), 0, lanesWhere(func(v uint32) bool { return v == own }),
		warp[lane&^3+1], own, warp[min(lane+1, lane|7)], warp[lane^5],
	}
	if slices.Contains(warp, 0) {
		results[1]++
	}
	if slices.Max(warp) < 7 {
		results[1] += 2
	}
	if lane >= 3 {
		results[4] = warp[lane-3]
	}
	branch := lanesWhere(func(v uint32) bool { return v%2 == own%2 })
	results[7] = uint32(first + bits.Len32(branch) - 1)
	if own%2 == 1 {
		results[7] = uint32(first + bits.TrailingZeros32(branch))
	}
	return results
}

func TestLanesVoteMatchAndShuffle(t *testing.T) {
	b, random := devicetest.NewBench(t), rand.New(rand.NewPCG(1, 2))
	// The warps differ in their votes, and most of the last one's lanes end early.
	values := make([]uint32, 4*32+8)
	for i := range values {
		values[i] = uint32(i/32%2) + random.Uint32N(uint32(3+i/32*3))
	}
	results := b.Alloc(32 * len(values))
	b.ProbeWarp(results, devicetest.Put(b, values), len(values))
	for i, got := range devicetest.Get[[8]uint32](b, results, len(values)) {
		first := i &^ 31
		require.Equal(t, warpResults(values[first:min(first+32, len(values))], first, i-first), got, "thread %d", i)
	}
}

func TestTensorCoresMultiplyMatricesOfBytes(t *testing.T) {
	const rows, columns, depth = 32, 16, 48
	b, random := devicetest.NewBench(t), rand.New(rand.NewPCG(3, 4))
	factors := make([][depth]byte, rows+columns)
	for i := range factors {
		for k := range depth {
			factors[i][k] = byte(random.Uint32())
			if i%rows == 5 { // The largest sum, which a signed product would get wrong.
				factors[i][k] = 255
			}
		}
	}
	want := make([]uint32, rows*columns)
	for i := range want {
		want[i] = random.Uint32N(1 << 30)
	}
	product := devicetest.Put(b, slices.Clone(want))
	for i := range want {
		for k := range depth {
			want[i] += uint32(factors[i/columns][k]) * uint32(factors[rows+i%columns][k])
		}
	}
	b.ProbeMatrices(product, devicetest.Put(b, factors))
	require.Equal(t, want, devicetest.Get[uint32](b, product, len(want)))
}
