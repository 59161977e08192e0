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

// Windows that the planner takes only for huge inputs are forced on a small one,
// both resident and streamed. So are chains, on every second batch of a curve that has them.
func TestEveryWindowWidth(t *testing.T) { onEachCurve(t, checkWindowWidths) }

func checkWindowWidths(t *testing.T, curve device.Curve) {
	const n, chunk = 150, 64
	fewestWindows, mostWindows := windowCounts(curve)
	counts := []int{mostWindows, 51, 40, 29, 22}
	if !devicetest.Slow(t) {
		counts = append(counts, 20, 19, 17, 16, 15, 14, 13, 12, fewestWindows)
	}
	logs, scalars := devicetest.ScalarsOf(curve, 5, n), devicetest.ScalarsOf(curve, 6, n)
	copy(scalars, devicetest.EdgeScalarsOf(curve))
	points := devicetest.Points(curve.G1(), logs)
	for _, windows := range counts {
		for _, resident := range []int{n, chunk} {
			t.Run(fmt.Sprint(windows, "/", resident), func(t *testing.T) {
				b, problem := devicetest.NewBench(t), device.MSMProblem{Group: curve.G1(), Count: n, Chunk: resident % n}
				plan := withWindows(b.Card, problem, windows, 7)
				for i := 1; i < len(plan.batches) && plan.tuning.Chains; i += 2 {
					plan.batches[i].ChainLength = 3
				}
				require.NoError(t, plan.measure(b.Card))
				ring := b.Alloc(2 * curve.G1().AffineBytes() * chunk)
				job := device.MSMJob{
					Stream: b.Stream, Sum: &device.Sum{},
					Points: devicetest.Put(b, points), Feed: hostFeed(problem, devicetest.NewBench(t).Stream, ring, points),
					Scalars:  device.Scalars{A: devicetest.Put(b, scalars), Count: n, AScale: curve.One()},
					Prepared: b.Alloc(device.PreparedBytes(n)), Scratch: b.Alloc(plan.ScratchBytes()),
				}
				require.NoError(t, b.Sync())
				require.NoError(t, device.RunAll(t.Context(), b.Stream, plan.Steps(&job), make([]byte, 2*device.ResultBytes)))
				requireSum(t, curve.G1(), logs, scalars, *job.Sum)
			})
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
