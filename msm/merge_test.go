package msm

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// repeatingScalars has values that occur once, and around each multiple of a bundle's size. Among
// them are those at the bound of narrow scalars.
func repeatingScalars(curve device.Curve, n int) (scalars []device.Scalar) {
	values := devicetest.ScalarsOf(curve, 1, n)
	bound := new(big.Int).Lsh(big.NewInt(1), 64)
	for _, x := range []*big.Int{new(big.Int), big.NewInt(1), new(big.Int).Sub(bound, big.NewInt(1)), bound} {
		scalars = append(scalars, cycle(6, curve.Scalar(x), curve.Scalar(new(big.Int).Neg(x)))...)
	}
	for i, counts := 0, []int{2, 1, 15, 1, 2, 16, 3, 17, 1, 2, 33, 1, 1, 2, 2, 4}; len(scalars) < n; i++ {
		scalars = append(scalars, cycle(counts[i%len(counts)], values[i])...)
	}
	scalars = scalars[:n]
	rand.New(rand.NewPCG(1, 2)).Shuffle(n, func(i, j int) { scalars[i], scalars[j] = scalars[j], scalars[i] })
	return scalars
}

// plainTally is the Tally of a range of scalars.
func plainTally(curve device.Curve, scalars []device.Scalar, span int) (tally device.Tally) {
	for part := range slices.Chunk(scalars, span) {
		counts := map[device.Scalar]uint32{}
		for _, s := range part {
			counts[s]++
		}
		for s, count := range counts {
			x := curve.Integer(s)
			if count > 1 && x.BitLen() > 64 && x.Sub(curve.Order(), x).BitLen() > 64 {
				tally.Members += count
				tally.Bundles += (count + device.LargestBundle - 1) / device.LargestBundle
			}
		}
	}
	return tally
}

// Points are multiples from -2 to 2 of one point, so sums double, cancel and meet the identity.
func TestBundlesListEqualScalarsAndSumTheirPoints(t *testing.T) {
	const n = 1500
	for _, group := range devicetest.Groups {
		for name, c := range map[string]struct {
			span, members, bundles int
			withTable              bool
		}{
			"in place":        {2048, n, n / 2, false},
			"short spans":     {512, n, n / 2, true},
			"few members":     {1024, 601, n / 2, false},
			"few bundles":     {1024, n, 130, true},
			"shortest spans":  {device.ShortestSpan, n, n / 2, false},
			"room for no one": {2048, 1, 1, true},
		} {
			t.Run(group.String()+"/"+name, func(t *testing.T) {
				b := devicetest.NewBench(t)
				lists := device.Bundles{
					Members: b.Alloc(c.members * indexBytes), Ends: b.Alloc(c.bundles * indexBytes), Order: b.Alloc(c.bundles * indexBytes),
					Tallies: devicetest.Put(b, make([]device.Tally, 3)), MostMembers: c.members, MostBundles: c.bundles,
				}
				// The second range goes on from the first one's lists.
				for scalars := range slices.Chunk(repeatingScalars(group.Curve(), n), 1100) {
					lists.Count = len(scalars)
					checkBundles(t, b, group, lists, scalars, c.span, c.withTable)
					lists.Tallies = lists.Tallies.Add(tallyBytes)
				}
			})
		}
	}
}

func checkBundles(t *testing.T, b *devicetest.Bench, group device.Group, lists device.Bundles, scalars []device.Scalar, span int, withTable bool) {
	curve, size, n := group.Curve(), group.AffineBytes(), len(scalars)
	const largestSum = 2 * device.LargestBundle
	var weights []int64
	for weight := range int64(2*largestSum + 1) {
		weights = append(weights, weight-largestSum)
	}
	multiplesOfOne := devicetest.Points(group, multiples(curve, weights, devicetest.ScalarsOf(curve, 2, 1)[0]))
	point := func(weight int) []byte { return multiplesOfOne[(weight+largestSum)*size:][:size] }
	weightOf := func(index uint32) int { return int(index*index/7%5) - 2 }
	var wantPoints []byte
	for i := range uint32(n) {
		wantPoints = append(wantPoints, point(weightOf(i))...)
	}
	// A table lies after the scalars, or the points.
	wantScalars := append(slices.Clone(scalars), make([]device.Scalar, lists.MostBundles)...)
	wantPoints = append(wantPoints, make([]byte, lists.MostBundles*size)...)
	scalarsOnCard, pointsOnCard := devicetest.Put(b, wantScalars), devicetest.Put(b, wantPoints)
	var scalarTable, pointTable device.Ptr
	if withTable {
		scalarTable, pointTable = scalarsOnCard.Add(n*device.ScalarBytes), pointsOnCard.Add(n*size)
	}
	b.MergeScalars(curve, lists, scalarsOnCard, scalarTable, span, b.Alloc(span*device.SpanScratchBytes))
	b.MergePoints(group, lists, pointsOnCard, pointTable)

	tallies, found := devicetest.Get[device.Tally](b, lists.Tallies, 2), plainTally(curve, scalars, span)
	require.Equal(t, device.Tally{Members: tallies[0].Members + found.Members, Bundles: tallies[0].Bundles + found.Bundles}, tallies[1])
	members, ends := devicetest.Get[uint32](b, lists.Members, lists.MostMembers), devicetest.Get[uint32](b, lists.Ends, lists.MostBundles)
	sizes := map[uint32]int{}
	seen, begin := map[uint32]bool{}, tallies[0].Members
	for number := int(tallies[0].Bundles); number < min(int(tallies[1].Bundles), len(ends)) && int(ends[number]) <= len(members); number++ {
		bundle, sum := members[begin:ends[number]], 0
		require.NotEmpty(t, bundle)
		require.LessOrEqual(t, len(bundle), device.LargestBundle)
		for _, member := range bundle {
			require.False(t, seen[member], "%d is listed twice", member)
			require.Equal(t, scalars[bundle[0]], scalars[member])
			seen[member], wantScalars[member], sum = true, device.Scalar{}, sum+weightOf(member)
		}
		place := int(bundle[0])
		sizes[uint32(number)] = len(bundle)
		if withTable {
			place = n + number
		}
		wantScalars[place], begin = scalars[bundle[0]], ends[number]
		copy(wantPoints[place*size:], point(sum))
	}
	first, end := min(int(tallies[0].Bundles), len(ends)), min(int(tallies[1].Bundles), len(ends))
	order := devicetest.Get[uint32](b, lists.Order, len(ends))[first:end]
	require.True(t, slices.IsSortedFunc(order, func(a, b uint32) int { return sizes[b] - sizes[a] }), "the largest come first")
	for i, number := range slices.Sorted(slices.Values(order)) {
		require.EqualValues(t, first+i, number)
	}
	if int(tallies[1].Members) <= len(members) && int(tallies[1].Bundles) <= len(ends) {
		require.Len(t, seen, int(found.Members))
	}
	require.True(t, slices.Equal(wantScalars, devicetest.Get[device.Scalar](b, scalarsOnCard, len(wantScalars))), "scalars")
	require.True(t, slices.Equal(wantPoints, devicetest.Get[byte](b, pointsOnCard, len(wantPoints))), "points")
}

// Every third scalar has no point. Resident points must be left as they were.
func TestMergedSumsHaveTheirClosedForm(t *testing.T) {
	items, scratchBytes := 300_000, 256<<20
	if devicetest.Slow(t) {
		items, scratchBytes = 150, 1<<20
	}
	n := items / 3 * 2
	for _, group := range devicetest.Groups {
		curve := group.Curve()
		all, selection, scalars := repeatingScalars(curve, items), make([][2]uint32, items/32+1), []device.Scalar{}
		for i, s := range all {
			if i%32 == 0 {
				selection[i/32][1] = uint32(len(scalars))
			}
			if i%3 > 0 {
				selection[i/32][0] |= 1 << (i % 32)
				scalars = append(scalars, s)
			}
		}
		distinct := devicetest.ScalarsOf(curve, 3, 41)
		logs, points := cycle(n, distinct...), cycle(n*group.AffineBytes(), devicetest.Points(group, distinct)...)
		for name, c := range map[string]struct {
			chunk, skip, bundles int
			withTable            bool
		}{
			"copy": {}, "streamed": {chunk: n/3 + 5}, "resumed": {chunk: n/3 + 5, skip: n/3 + 5},
			"table": {bundles: n / 2, withTable: true}, "full table": {bundles: 4, withTable: true},
		} {
			t.Run(group.String()+"/"+name, func(t *testing.T) {
				b, problem := devicetest.NewBench(t), device.MSMProblem{Group: group, Count: n, Chunk: c.chunk, Uniform: true}
				m, err := plannerOf(b.Card, 0).newMerger(problem, scratchBytes, device.Tally{Members: uint32(n / 2), Bundles: uint32(c.bundles)}, c.withTable)
				require.NoError(t, err)
				job := device.MSMJob{
					Stream: b.Stream, Sum: &device.Sum{}, Points: devicetest.Put(b, points), Disposable: true, Skip: c.skip,
					Feed:     hostFeed(problem, devicetest.NewBench(t).Stream, b.Alloc(2*n*group.AffineBytes()), points),
					Scalars:  device.Scalars{A: devicetest.Put(b, all), Selection: devicetest.Put(b, selection), Count: items, AScale: curve.One()},
					Prepared: b.Alloc(device.PreparedBytes(n)), Scratch: b.Alloc(scratchBytes),
				}
				require.NoError(t, b.Sync())
				var want, found device.Tally
				require.NoError(t, device.RunAll(t.Context(), b.Stream, m.steps(&job, func(tally device.Tally) { found = tally }), make([]byte, 2*device.ResultBytes)))
				requireSum(t, group, logs[c.skip:], scalars[c.skip:], *job.Sum)
				require.True(t, slices.Equal(points, devicetest.Get[byte](b, job.Points, len(points))))
				for chunk := range slices.Chunk(scalars, m.chunk()) {
					tally := plainTally(curve, chunk, m.span)
					want = device.Tally{Members: want.Members + tally.Members, Bundles: want.Bundles + tally.Bundles}
				}
				require.Equal(t, want, found)
				require.NotZero(t, found.Bundles)
			})
		}
	}
}

func planMerging(t *testing.T, problem device.MSMProblem, scratchBytes int) device.MSMPlan {
	t.Helper()
	problem.Uniform = true
	p, err := plannerOf(paperCard{}, 0).PlanMerging(problem, scratchBytes)
	require.NoError(t, err)
	require.LessOrEqual(t, p.ScratchBytes(), scratchBytes)
	return p
}

func TestSumsGoWhereThereIsRoom(t *testing.T) {
	for _, group := range []device.Group{device.G1, device.G2} {
		for _, c := range []struct {
			count, chunk, scratchBytes int
			withTable                  bool
		}{{900_000, 0, 4 << 30, false}, {100_000_000, 0, 4 << 30, true}, {100_000_000, 1 << 22, 5 << 29, false}} {
			t.Run(fmt.Sprint(group, c), func(t *testing.T) {
				m := planMerging(t, device.MSMProblem{Group: group, Count: c.count, Chunk: c.chunk}, c.scratchBytes).(*mergingPlan).take()
				require.Equal(t, c.withTable, m.table != nil)
				inner := m.main
				if c.withTable {
					inner = m.table
				}
				require.LessOrEqual(t, int(m.innerAt)+inner.ScratchBytes(), c.scratchBytes)
			})
		}
		for _, count := range []int{0, 1, 1 << 16, 375_000 / group.Degree()} {
			require.IsType(t, &plan{}, planMerging(t, device.MSMProblem{Group: group, Count: count}, 1<<30), "a small MSM is not merged")
		}
	}
}

func TestAPlanFollowsTheRepeatsOfItsWitnesses(t *testing.T) {
	const n = 1 << 21
	p := planMerging(t, device.MSMProblem{Count: n}, 4<<30).(*mergingPlan)
	many := device.Tally{Members: n / 2, Bundles: n / 10}
	p.learn(p.take(), many)
	m := p.take()
	require.Equal(t, many, m.expected)
	p.learn(m, device.Tally{Members: many.Members + 1000, Bundles: many.Bundles - 1000})
	require.Same(t, m, p.take())

	p.learn(m, device.Tally{Members: 200, Bundles: 100})
	for range backoffRuns {
		require.Nil(t, p.take())
	}
	require.Same(t, p.trial, p.take())
}

func TestChunksThatAreKeptAreNotMerged(t *testing.T) {
	p := planMerging(t, device.MSMProblem{Count: 1 << 26, Chunk: 1 << 23}, 2<<30)
	for _, disposable := range []bool{false, true} {
		first := p.Steps(&device.MSMJob{Disposable: disposable})[0]
		require.Equal(t, disposable, first.ResultBytes == tallyBytes)
	}
}
