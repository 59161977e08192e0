package msm

import (
	"context"
	"fmt"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

var groups = map[string]device.Group{"G1": device.G1, "G2": device.G2}

// requireSum checks an MSM of the points logs[i] * G against its closed form.
func requireSum(t *testing.T, group device.Group, logs, scalars fr.Vector, got device.Sum) {
	t.Helper()
	total := []fr.Element{logs.InnerProduct(scalars)}
	if group == device.G1 {
		require.Equal(t, devicetest.G1Points(total)[0], *new(bls12381.G1Affine).FromJacobian(&got.G1))
	} else {
		require.Equal(t, devicetest.G2Points(total)[0], *new(bls12381.G2Affine).FromJacobian(&got.G2))
	}
}

// cycle repeats values until there are n.
func cycle(n int, values ...fr.Element) fr.Vector {
	return slices.Repeat(values, n/len(values)+1)[:n]
}

func TestHardInputs(t *testing.T) {
	cards, n := devicetest.Arithmetics(t), 20_011
	if devicetest.Slow(t) {
		n = 131
	}
	random, other := devicetest.Scalars(1, n), devicetest.Scalars(2, n)
	var zero, minusOne, opposite fr.Element
	minusOne.SetInt64(-1)
	opposite.Neg(&random[0])
	skewed := slices.Clone(other)
	for i := range skewed {
		if i%10 > 0 {
			skewed[i] = fr.NewElement(uint64(i % 7 / 3))
		}
	}
	for name, input := range map[string]struct{ logs, scalars fr.Vector }{
		"uniform":            {random, other},
		"zeros":              {random, cycle(n, zero)},
		"ones":               {random, cycle(n, fr.One())},
		"r-1":                {random, cycle(n, minusOne)},
		"edges":              {random, cycle(n, devicetest.EdgeScalars()...)},
		"equal scalars":      {random, cycle(n, other[0])},
		"skewed":             {random, skewed},
		"identities":         {cycle(n, zero, random[0], zero, zero, random[1]), other},
		"only identities":    {cycle(n, zero), other},
		"equal points":       {cycle(n, random[0]), other},
		"all equal":          {cycle(n, random[0]), cycle(n, other[0])},
		"opposite points":    {cycle(n, random[0], opposite), cycle(n, other[0])},
		"opposite, any size": {cycle(n, random[0], opposite), other},
	} {
		for groupName, group := range groups {
			points := devicetest.Points(group, input.logs)
			for arithmetic, card := range cards {
				t.Run(name+"/"+groupName+"/"+arithmetic, func(t *testing.T) {
					sum, err := plannerOf(card, 0).once(t.Context(), group, points, device.Bytes(input.scalars))
					require.NoError(t, err)
					requireSum(t, group, input.logs, input.scalars, sum)
				})
			}
		}
	}
}

func TestRaggedSizes(t *testing.T) {
	card, sizes := devicetest.Card(t), []int{1, 2, 3, 31, 32, 33, 127, 129, 1025}
	if !devicetest.Slow(t) {
		sizes = append(sizes, 4097, 65_535, 300_007)
	}
	logs, scalars := devicetest.Scalars(3, slices.Max(sizes)), devicetest.Scalars(4, slices.Max(sizes))
	points := devicetest.Points(device.G1, logs)
	for _, n := range sizes {
		sum, err := plannerOf(card, 0).once(t.Context(), device.G1, points[:96*n], device.Bytes(scalars[:n]))
		require.NoError(t, err)
		requireSum(t, device.G1, logs[:n], scalars[:n], sum)
	}
}

// Windows that the planner takes only for huge inputs are forced on a small one,
// both resident and streamed. So are chains, on every second batch.
func TestEveryWindowWidth(t *testing.T) {
	const n, chunk = 150, 64
	fewestWindows, mostWindows := windowCounts(device.BLS12381)
	counts := []int{mostWindows, 51, 40, 29, 22}
	if !devicetest.Slow(t) {
		counts = append(counts, 20, 19, 17, 16, 15, 14, 13, 12, fewestWindows)
	}
	logs, scalars := devicetest.Scalars(5, n), devicetest.Scalars(6, n)
	copy(scalars, devicetest.EdgeScalars())
	points := devicetest.Points(device.G1, logs)
	for _, windows := range counts {
		for _, resident := range []int{n, chunk} {
			t.Run(fmt.Sprint(windows, "/", resident), func(t *testing.T) {
				b, problem := devicetest.NewBench(t), device.MSMProblem{Group: device.G1, Count: n, Chunk: resident % n}
				plan := withWindows(b.Card, problem, windows, 7)
				for i := 1; i < len(plan.batches) && plan.tuning.Chains; i += 2 {
					plan.batches[i].ChainLength = 3
				}
				require.NoError(t, plan.measure(b.Card))
				ring := b.Alloc(2 * 96 * chunk)
				job := device.MSMJob{
					Stream: b.Stream, Sum: &device.Sum{},
					Points: devicetest.Put(b, points), Feed: hostFeed(problem, devicetest.NewBench(t).Stream, ring, points),
					Scalars:  device.Scalars{A: devicetest.Put(b, scalars), Count: n, AScale: fr.One()},
					Prepared: b.Alloc(device.PreparedBytes(n)), Scratch: b.Alloc(plan.ScratchBytes()),
				}
				require.NoError(t, b.Sync())
				require.NoError(t, device.RunAll(t.Context(), b.Stream, plan.Steps(&job), make([]byte, 2*device.ResultBytes)))
				requireSum(t, device.G1, logs, scalars, *job.Sum)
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
