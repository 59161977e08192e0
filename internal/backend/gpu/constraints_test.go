package gpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestBatchesHoldOnceEachInstanceWithRowsInTheirRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		blocks := make([]device.Block, 1+random.IntN(6))
		starts, rows := make([][]uint32, len(blocks)), 0
		for i := range blocks {
			blocks[i].Rows = 1 + random.IntN(40)
		}
		for range 1 + random.IntN(60) {
			i := random.IntN(len(blocks))
			starts[i], rows = append(starts[i], uint32(rows)), rows+blocks[i].Rows
		}
		first, stride := random.IntN(rows), 1+random.IntN(100)
		end, got := first+1+random.IntN(rows), make([][]uint32, len(blocks))
		for _, b := range batchInstances(blocks, starts, first, end, stride) {
			require.LessOrEqual(t, b.end-b.first, stride)
			for _, in := range b.ranges {
				for _, start := range starts[in.block][in.first:][:in.count] {
					require.True(t, int(start) < b.end && (int(start) >= b.first || b.first == first))
					got[in.block] = append(got[in.block], start)
				}
			}
		}
		for i, block := range blocks {
			want := slices.DeleteFunc(starts[i], func(start uint32) bool { return int(start)+block.Rows <= first || int(start) >= end })
			require.True(t, slices.Equal(want, got[i]))
		}
	}
}

func TestARunYieldsWhileItReadsItsWitnessFromTheHost(t *testing.T) {
	devicetest.Device(t)
	f := newFixture(t, 17, 1)
	want := prove(t, loadKey(t, cpu.Open(), f.request()), f.samples[0].Witness)
	for _, req := range []backend.KeyRequest{f.request(), derivedRequest(f.memoryKey)} {
		// A run offers to yield before each step.
		stepsWith := func(mappedRows int) int {
			d := openTest(t, 0)
			d.tuning.reserve, d.tuning.mappedRows = math.MaxInt/2, mappedRows
			r := stage(t, loadKey(t, d, req), pinned(t, d, f.samples[0])).(*run)
			requireSameProof(t, want, finish(t, r, backend.ComputeOptions{}))
			return len(r.runner.Steps)
		}
		const parts = 8
		require.GreaterOrEqual(t, stepsWith(f.sys.Rows/parts), stepsWith(1<<f.sys.LogDomain())+3*(parts-1), "for each of three passes over the rows")
	}
}
