package gpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestBatchesHoldEveryInstanceOnceWithinTheirRows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		blocks := make([]device.Block, 1+random.IntN(6))
		for i := range blocks {
			blocks[i] = device.Block{Rows: random.IntN(40), InstanceCount: 1 + random.IntN(30)}
		}
		limit, next := 1+random.IntN(100), make([]int, len(blocks))
		for _, batch := range batchInstances(blocks, limit) {
			rows, instances := 0, 0
			for _, part := range batch {
				require.Equal(t, next[part.block], part.first)
				next[part.block] += part.count
				rows, instances = rows+part.count*blocks[part.block].Rows, instances+part.count
			}
			require.True(t, instances == 1 || instances > 1 && rows <= limit)
		}
		for i, b := range blocks {
			require.Equal(t, b.InstanceCount, next[i])
		}
		whole := batchInstances(blocks, math.MaxInt)
		require.Len(t, whole, 1)
		require.Len(t, whole[0], len(blocks))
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
		require.GreaterOrEqual(t, stepsWith(f.sys.Rows/parts), stepsWith(math.MaxInt)+3*(parts-1), "for each of three passes over the rows")
	}
}
