package msm

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// requireSum checks an MSM of the points logs[i] * G against its closed form.
func requireSum[S ~[4]uint64](t testing.TB, group device.Group, logs, scalars []S, got device.Sum) {
	t.Helper()
	require.Equal(t, devicetest.Points(group, []S{devicetest.InnerProduct(group.Curve(), logs, scalars)}), got.Affine(group))
}

// cycle repeats values until there are n.
func cycle[S any](n int, values ...S) []S { return slices.Repeat(values, n/len(values)+1)[:n] }

// onEachCurve runs a test for every curve.
func onEachCurve(t *testing.T, test func(*testing.T, device.Curve)) {
	for _, curve := range device.Curves {
		t.Run(curve.String(), func(t *testing.T) { test(t, curve) })
	}
}

func TestHardInputs(t *testing.T) { onEachCurve(t, checkHardInputs) }

func checkHardInputs(t *testing.T, curve device.Curve) {
	cards, n := devicetest.Arithmetics(t), 20_011
	if devicetest.Slow(t) {
		n = 131
	}
	random, other := devicetest.ScalarsOf(curve, 1, n), devicetest.ScalarsOf(curve, 2, n)
	zero, one := device.Scalar{}, curve.One()
	minusOne, opposite := devicetest.Multiple(curve, -1, one), devicetest.Multiple(curve, -1, random[0])
	skewed := slices.Clone(other)
	for i := range skewed {
		if i%10 > 0 {
			skewed[i] = devicetest.Multiple(curve, int64(i%7/3), one)
		}
	}
	for name, input := range map[string]struct{ logs, scalars []device.Scalar }{
		"uniform":            {random, other},
		"zeros":              {random, cycle(n, zero)},
		"ones":               {random, cycle(n, one)},
		"r-1":                {random, cycle(n, minusOne)},
		"edges":              {random, cycle(n, devicetest.EdgeScalarsOf(curve)...)},
		"equal scalars":      {random, cycle(n, other[0])},
		"skewed":             {random, skewed},
		"identities":         {cycle(n, zero, random[0], zero, zero, random[1]), other},
		"only identities":    {cycle(n, zero), other},
		"equal points":       {cycle(n, random[0]), other},
		"all equal":          {cycle(n, random[0]), cycle(n, other[0])},
		"opposite points":    {cycle(n, random[0], opposite), cycle(n, other[0])},
		"opposite, any size": {cycle(n, random[0], opposite), other},
	} {
		for _, group := range []device.Group{curve.G1(), curve.G2()} {
			points := devicetest.Points(group, input.logs)
			for arithmetic, card := range cards {
				t.Run(fmt.Sprint(name, "/G", group.Degree(), "/", arithmetic), func(t *testing.T) {
					sum, err := plannerOf(card, 0).once(t.Context(), group, points, device.Bytes(input.scalars))
					require.NoError(t, err)
					requireSum(t, group, input.logs, input.scalars, sum)
					if arithmetic == "words" || !devicetest.Slow(t) {
						forced{group, input.logs, input.scalars, points, 0}.check(t, card, method{windows: maxDigits, perBatch: maxDigits, eisenstein: true})
					}
				})
			}
		}
	}
}

func TestRaggedSizes(t *testing.T) { onEachCurve(t, checkRaggedSizes) }

func checkRaggedSizes(t *testing.T, curve device.Curve) {
	card, sizes := devicetest.Card(t), []int{1, 2, 3, 31, 32, 33, 127, 129, 1025}
	if !devicetest.Slow(t) {
		sizes = append(sizes, 4097, 65_535, 300_007)
	}
	logs, scalars := devicetest.ScalarsOf(curve, 3, slices.Max(sizes)), devicetest.ScalarsOf(curve, 4, slices.Max(sizes))
	points := devicetest.Points(curve.G1(), logs)
	for _, n := range sizes {
		sum, err := plannerOf(card, 0).once(t.Context(), curve.G1(), points[:curve.G1().AffineBytes()*n], device.Bytes(scalars[:n]))
		require.NoError(t, err)
		requireSum(t, curve.G1(), logs[:n], scalars[:n], sum)
	}
}

// A forced MSM runs by a given method, on a bench of its own.
type forced struct {
	group         device.Group
	logs, scalars []device.Scalar
	points        []byte
	chunk         int
}

func (f forced) check(t *testing.T, card device.Card, m method) {
	t.Helper()
	b, n, curve, points := devicetest.BenchOn(t, card), len(f.logs), f.group.Curve(), f.points
	problem := device.MSMProblem{Group: f.group, Count: n, Chunk: f.chunk}
	plan := newPlan(card, problem, m)
	require.NoError(t, plan.measure(card))
	job := device.MSMJob{
		Stream: b.Stream, Sum: &device.Sum{}, Points: devicetest.Put(b, points),
		Feed:     hostFeed(problem, devicetest.NewBench(t).Stream, b.Alloc(2*f.group.AffineBytes()*max(1, f.chunk)), points),
		Scalars:  device.Scalars{A: devicetest.Put(b, f.scalars), Count: n, AScale: curve.One()},
		Prepared: b.Alloc(device.PreparedBytes(n)), Scratch: b.Alloc(plan.ScratchBytes()),
	}
	steps := plan.Steps(&job)
	if copied := (copiedPlan{plan: plan, own: n}); m.joined {
		job.Copies = b.Alloc(copied.CopyBytes())
		steps = append(copied.CopySteps(b.Stream, job.Points, 0, job.Copies, job.Scratch), copied.Steps(&job)...)
	}
	require.NoError(t, b.Sync())
	require.NoError(t, device.RunAll(t.Context(), b.Stream, steps, make([]byte, 2*device.ResultBytes)))
	requireSum(t, f.group, f.logs, f.scalars, *job.Sum)
}

// Methods that the planner takes only for huge inputs are forced on a small one, both resident and
// streamed.
func TestEveryMethod(t *testing.T) { onEachCurve(t, checkMethods) }

func checkMethods(t *testing.T, curve device.Curve) {
	const n, chunk = 150, 64
	card := devicetest.Card(t)
	fewestWindows, mostWindows := windowCounts(curve)
	counts := map[bool][]int{false: {mostWindows, 51, 40, 32, 29}, true: {maxDigits, 23}}
	if !devicetest.Slow(t) {
		counts[false] = append(counts[false], 22, 20, 19, 17, 16, 15, 14, 13, 12, fewestWindows)
		counts[true] = append(counts[true], 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, minDigits)
	}
	resident := forced{curve.G1(), devicetest.ScalarsOf(curve, 5, n), devicetest.ScalarsOf(curve, 6, n), nil, 0}
	resident.points = devicetest.Points(curve.G1(), resident.logs)
	copy(resident.scalars, devicetest.EdgeScalarsOf(curve))
	streamed := resident
	streamed.chunk = chunk
	for eisenstein, counts := range counts {
		for _, windows := range counts {
			m := method{windows: windows, perBatch: 1 + windows/4, eisenstein: eisenstein}
			run := func(name string, f forced) {
				t.Run(fmt.Sprintf("%s/%+v", name, m), func(t *testing.T) { f.check(t, card, m) })
			}
			if run("resident", resident); windows > minDigits { // Those would take 45 GB.
				run("streamed", streamed)
			}
			if m.affine = card.Properties().Tuning.For(curve).AffineSums; m.affine {
				run("resident", resident)
			}
			if m.joined, m.perBatch = m.affine && eisenstein, 2+windows%4; m.joined {
				m.affineLines = windows%2 == 0
				run("resident", resident)
			}
		}
	}
}

func TestPointsThatDoNotFitAreStreamed(t *testing.T) {
	const n = 12_000
	card := devicetest.Card(t)
	logs, scalars := cycle(n, devicetest.Scalars(7, 101)...), cycle(n, make(fr.Vector, 1)...)
	for i, s := range devicetest.Scalars(8, n/20) {
		scalars[20*i+19] = s
	}
	points := devicetest.Points(device.G1, logs)
	sum, err := plannerOf(card, len(points)).once(t.Context(), device.G1, points, device.Bytes(scalars))
	require.NoError(t, err)
	requireSum(t, device.G1, logs, scalars, sum)

	_, err = plannerOf(card, device.PreparedBytes(n)).once(t.Context(), device.G1, points, device.Bytes(scalars))
	require.ErrorIs(t, err, device.ErrOutOfMemory)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = plannerOf(card, 0).once(ctx, device.G1, points, device.Bytes(scalars))
	require.ErrorIs(t, err, context.Canceled)
}
