package msm

import (
	"fmt"
	"math"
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
	entries, buckets := b.Count*b.Windows, b.Buckets()
	switch {
	case b.Count == 0 && b.AffineLines:
		return 8 * buckets, nil
	case b.Count == 0:
		return 0, nil
	case b.Affine:
		return 5*entries + max(4*entries, 100*buckets) + 8*buckets, nil
	}
	return 9*entries + 8*buckets, nil
}

func TestPlansCoverTheScalarWithinTheirMemory(t *testing.T) { onEachCurve(t, checkPlans) }

func checkPlans(t *testing.T, curve device.Curve) {
	for _, count := range []int{1, 1000, 1 << 19, 1<<27 - 1, 1 << 28} {
		for _, chunk := range []int{0, 1 << 22} {
			for _, scratch := range []int{math.MaxInt, max(1<<20, 32*count)} {
				for _, problem := range []device.MSMProblem{{}, {Uniform: true}, {Bits: 32}, {Bits: 1, ZeroShare: 1}} {
					problem.Group, problem.Count, problem.Chunk = curve.G2(), count, chunk
					checkPlan(t, problem, scratch)
				}
			}
		}
	}
}

func checkPlan(t *testing.T, problem device.MSMProblem, scratch int) {
	t.Helper()
	planned, err := plannerOf(paperCard{}, 0).Plan(problem, scratch)
	require.NoError(t, err)
	require.LessOrEqual(t, planned.ScratchBytes(), scratch)
	batches, bit, want := batchesOf(planned), 0, problem.Group.Curve().ScalarBits()
	for _, batch := range batches {
		require.Equal(t, bit, batch.FirstBit)
		require.InDelta(t, 15, batch.Bits, 11)
		require.Less(t, batch.Count*batch.Windows, 1<<30)
		bit += batch.Windows * batch.Bits
	}
	if radix := planned.(*plan).radix; radix.Base > 0 {
		require.True(t, problem.Uniform)
		want = radix.Windows * radix.Bits()
	} else if width := batches[0].Bits; batches[len(batches)-1].Bits == width && want%width != 0 {
		want++ // Only windows of one width take a spare bit.
	}
	require.Equal(t, want, bit)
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
	for logCount, want := range map[int]int{22: 13, 25: 12, 28: 11} {
		require.Equal(t, want, windowCount(t, device.MSMProblem{Count: 1 << logCount}, math.MaxInt), "2^%d points", logCount)
	}
}

func TestLessMemoryTakesNarrowerWindows(t *testing.T) {
	require.Equal(t, 12, windowCount(t, device.MSMProblem{Count: 1 << 27}, 21<<26))
	_, err := plannerOf(paperCard{}, 0).Plan(device.MSMProblem{Count: 1 << 27}, 1<<30)
	require.ErrorIs(t, err, device.ErrOutOfMemory)
}

// Its scratch is the quotient's second vector.
func TestHOfASealProofTakesElevenDigits(t *testing.T) {
	for _, zeros := range []float64{0, 0.33} {
		problem := device.MSMProblem{Count: 1 << 27, Uniform: true, ZeroShare: zeros}
		require.Equal(t, 11, windowCount(t, problem, 4<<30))
	}
}

func TestLargeResidentBatchesTakeAffineSums(t *testing.T) {
	for problem, want := range map[device.MSMProblem]bool{
		{Count: 1<<27 - 1}:                      true,
		{Count: 1<<27 - 1, Chunk: 1 << 23}:      false,
		{Group: device.G2, Count: 1 << 22}:      true,
		{Group: device.BN254G1, Count: 1 << 24}: false,
		{Count: 1 << 12}:                        false,
		// Skewed scalars make tiles, whose rounds outlast a smaller batch's other work.
		{Count: 1 << 19, Uniform: true}:   true,
		{Count: 1 << 19}:                  false,
		{Count: 1 << 22, ZeroShare: 0.75}: false,
		{Count: 1 << 24, Bits: 32}:        false,
		{Count: 1 << 24, Bits: 128}:       true,
	} {
		plan, err := plannerOf(paperCard{}, 0).Plan(problem, math.MaxInt)
		require.NoError(t, err)
		require.Equal(t, want, batchesOf(plan)[0].Affine, "%+v", problem)
	}
}

func TestCopiesAreTakenOnlyIfTheyFitAndPay(t *testing.T) {
	pl, problem := plannerOf(paperCard{}, 0), device.MSMProblem{Count: 1 << 27, Uniform: true}
	plain, err := pl.Plan(problem, 4<<30)
	require.NoError(t, err)
	for gibibytes, want := range map[int]int{12: 0, 27: 1} {
		copied, err := pl.PlanCopies(problem, 0, plain, gibibytes<<30)
		require.NoError(t, err)
		require.Equal(t, want == 0, copied == nil)
		if copied != nil {
			require.Equal(t, want*12<<30, copied.CopyBytes())
			require.LessOrEqual(t, copied.CopyBytes()+copied.ScratchBytes(), gibibytes<<30)
		}
	}
	problem.Group = device.BN254G1
	copied, err := pl.PlanCopies(problem, 0, plain, math.MaxInt)
	require.NoError(t, err)
	require.Nil(t, copied, "they need affine sums")
}

func plannerOf(card device.Card, limit int) *planner {
	return &planner{card, device.NewMemory(card, limit)}
}

func batchesOf(p device.MSMPlan) []device.Batch { return p.(*plan).batches }

// Package-level MSMs plan in each call, and a merging plan plans again between a run's kernels.
func BenchmarkPlan(b *testing.B) {
	for _, uniform := range []bool{false, true} {
		for _, logCount := range []int{16, 20, 27} {
			b.Run(fmt.Sprintf("uniform=%t/2^%d", uniform, logCount), func(b *testing.B) {
				for b.Loop() {
					_, err := plannerOf(paperCard{}, 0).Plan(device.MSMProblem{Count: 1 << logCount, Uniform: uniform}, 4<<30)
					require.NoError(b, err)
				}
			})
		}
	}
}
