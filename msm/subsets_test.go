package msm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// Every third item has no point. Of many subsets, 0 is empty and 1 is full, and a quarter of the
// items are in all the others.
func TestOnePassSumsEverySubset(t *testing.T) {
	items, chunk, counts := 300_000, 70_001, []int{1, 2, 10, device.MaxSubsets, 47}
	if devicetest.Slow(t) {
		items, chunk, counts = 330, 101, []int{1, 10, device.MaxSubsets, 47}
	}
	words := items/32 + 1
	selection, itemOf := make([][2]uint32, words), []int{}
	for item := range items {
		if item%32 == 0 {
			selection[item/32][1] = uint32(len(itemOf))
		}
		if item%3 > 0 {
			selection[item/32][0] |= 1 << (item % 32)
			itemOf = append(itemOf, item)
		}
	}
	distinct := devicetest.Scalars(1, 50)
	distinct[1].Neg(&distinct[0])
	logs := cycle(len(itemOf), distinct...)

	for _, group := range []device.Group{device.G1, device.G2} {
		points := slices.Repeat(devicetest.Points(group, distinct), len(logs)/len(distinct)+1)
		for _, subsets := range counts {
			t.Run(fmt.Sprint(group, "/", subsets), func(t *testing.T) {
				random, bitmaps := rand.New(rand.NewPCG(1, uint64(subsets))), make([]uint32, subsets*words)
				for i := range bitmaps {
					bitmaps[i] = random.Uint32() | 0x11111111
				}
				if subsets > 2 {
					clear(bitmaps[:words])
					copy(bitmaps[words:], slices.Repeat([]uint32{math.MaxUint32}, words))
				}
				b, problem := devicetest.NewBench(t), device.MSMProblem{Group: group, Count: len(logs), Chunk: chunk}
				perWindow := device.MaxSubsets
				if subsets > perWindow {
					perWindow = 10 // The last window has fewer.
				}
				plan, err := plannerOf(b.Card, 0).PlanSubsets(problem, subsets, perWindow)
				require.NoError(t, err)
				all := device.Subsets{Selection: devicetest.Put(b, selection), Bitmaps: devicetest.Put(b, bitmaps), Subsets: subsets, StrideBytes: 4 * words}
				job := device.SubsetJob{
					Stream: b.Stream, Scratch: b.Alloc(plan.ScratchBytes()), Sums: make([]device.Sum, subsets),
					Feed: hostFeed(problem, devicetest.NewBench(t).Stream, b.Alloc(2*chunk*group.AffineBytes()), points),
					Subsets: func(first, count int) device.Subsets {
						all.First, all.Count, all.FirstWord = first, count, itemOf[first]/32
						all.Words = itemOf[first+count-1]/32 + 1 - all.FirstWord
						chunk := all
						chunk.Bitmaps = all.Bitmaps.Add(4 * all.FirstWord)
						return chunk
					},
				}
				require.NoError(t, b.Sync())
				require.NoError(t, device.RunAll(t.Context(), b.Stream, plan.Steps(&job), make([]byte, 2*device.ResultBytes)))
				for subset, sum := range job.Sums {
					picked := make(fr.Vector, len(logs))
					for i, item := range itemOf {
						picked[i].SetUint64(uint64(bitmaps[subset*words+item/32] >> (item % 32) & 1))
					}
					requireSum(t, group, logs, picked, sum)
				}
			})
		}
	}
}
