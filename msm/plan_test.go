package msm

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
)

// paperCard has the sizes of a large card, and runs nothing.
type paperCard struct{ device.Card }

func (paperCard) Properties() device.Properties {
	return device.Properties{Multiprocessors: 132, Tuning: device.TuningFor(9, 227<<10)}
}

func (paperCard) MSMScratchBytes(_ device.Group, b device.Batch) (int, error) {
	bytes := 10*b.Count*b.Windows + 24*b.Buckets()
	if b.ChainLength > 0 {
		bytes += 96 * (b.Count*b.Windows/b.ChainLength + b.Buckets())
	}
	return bytes, nil
}

func TestPlansCoverTheScalarWithinTheirMemory(t *testing.T) { onEachCurve(t, checkPlans) }

func checkPlans(t *testing.T, curve device.Curve) {
	for _, count := range []int{1, 1000, 1 << 19, 1<<27 - 1, 1 << 28} {
		for _, chunk := range []int{0, 1 << 22} {
			for _, scratch := range []int{math.MaxInt, max(1<<20, 32*count)} {
				plan, err := plannerOf(paperCard{}, 0).Plan(device.MSMProblem{Group: curve.G2(), Count: count, Chunk: chunk}, scratch)
				require.NoError(t, err)
				require.LessOrEqual(t, plan.ScratchBytes(), scratch)
				bit := 0
				for _, batch := range batchesOf(plan) {
					require.Equal(t, bit, batch.FirstBit)
					require.InDelta(t, 14, batch.Bits, 10)
					require.Less(t, batch.Count*batch.Windows, 1<<31)
					bit += batch.Windows * batch.Bits
				}
				require.Equal(t, curve.ScalarBits(), bit)
			}
		}
	}
}

func windowCount(t *testing.T, problem device.MSMProblem, scratch int) (count int) {
	t.Helper()
	plan, err := plannerOf(paperCard{}, 0).Plan(problem, scratch)
	require.NoError(t, err)
	for _, batch := range batchesOf(plan) {
		count += batch.Windows
	}
	return count
}

func TestLargerMSMsTakeWiderWindows(t *testing.T) {
	for logCount, want := range map[int]int{24: 13, 26: 12, 28: 11} {
		require.Equal(t, want, windowCount(t, device.MSMProblem{Count: 1 << logCount}, math.MaxInt), "2^%d points", logCount)
	}
}

func TestLessMemoryTakesNarrowerWindows(t *testing.T) {
	require.Equal(t, 13, windowCount(t, device.MSMProblem{Count: 1 << 27}, 3<<29))
	_, err := plannerOf(paperCard{}, 0).Plan(device.MSMProblem{Count: 1 << 27}, 1<<30)
	require.ErrorIs(t, err, device.ErrOutOfMemory)
}

func TestLargeResidentBatchesTakeChainsIfTheyFit(t *testing.T) {
	for name, want := range map[string]struct {
		problem device.MSMProblem
		scratch int
		chains  bool
	}{
		"H of a seal proof": {device.MSMProblem{Count: 1<<27 - 1}, 4 << 30, true},
		"too little memory": {device.MSMProblem{Count: 1<<27 - 1}, 3 << 29, false},
		"streamed":          {device.MSMProblem{Count: 1<<27 - 1, Chunk: 1 << 23}, math.MaxInt, false},
		"2^22 in G2":        {device.MSMProblem{Group: device.G2, Count: 1 << 22}, 4 << 30, true},
		"BN254":             {device.MSMProblem{Group: device.BN254G1, Count: 1 << 24}, math.MaxInt, false},
		"small":             {device.MSMProblem{Count: 1 << 12}, math.MaxInt, false},
	} {
		plan, err := plannerOf(paperCard{}, 0).Plan(want.problem, want.scratch)
		require.NoError(t, err)
		largest := slices.MaxFunc(batchesOf(plan), func(a, b device.Batch) int { return a.Windows - b.Windows })
		require.Equal(t, want.chains, largest.ChainLength > 0, name)
	}
}

func plannerOf(card device.Card, limit int) *planner {
	return &planner{card, device.NewMemory(card, limit)}
}

func batchesOf(p device.MSMPlan) []device.Batch { return p.(*plan).batches }
