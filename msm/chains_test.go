package msm

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// These are cuda/src/msm/chains.cuh's.
const (
	padding       = 1 << 30
	opens, closes = 1 << 31, 1 << 30
)

// plainTasks returns the entries of each task, in the card's order of tasks.
func plainTasks(b *devicetest.Bench, batch device.Batch, sorted device.Sorted) [][]uint32 {
	entries, tile := devicetest.Get[uint32](b, sorted.Entries, batch.Count*batch.Windows), 16
	for tile < 128 && tile < 2*(len(entries)/batch.Buckets()) {
		tile *= 2
	}
	byNumber := make([][]uint32, batch.Buckets()+len(entries)/tile)
	for bucket, bounds := range devicetest.Get[[2]uint32](b, sorted.Bounds, batch.Buckets()) {
		begin, end := int(bounds[0]), int(bounds[1])
		for i := begin; i < end; i++ {
			task, tileStart := bucket, i-i%tile
			if end-begin >= 2*tile && tileStart >= begin && tileStart+tile <= end {
				task = batch.Buckets() + i/tile
			}
			byNumber[task] = append(byNumber[task], entries[i])
		}
	}
	var tasks [][]uint32
	for _, number := range devicetest.Get[uint32](b, sorted.Tasks, len(byNumber)) {
		tasks = append(tasks, byNumber[number])
	}
	return tasks
}

// plainChains lays out tasks that come longest first.
func plainChains(tasks [][]uint32, width, length int) (entries, marks, starts []uint32) {
	for row := range slices.Chunk(tasks, width) {
		for i := range row[0] {
			mark := uint32(len(starts) + len(marks)/length)
			if i == 0 || len(marks)%length == 0 {
				mark |= opens
			}
			if i == len(row[0])-1 || len(marks)%length == length-1 {
				mark |= closes
			}
			slice := slices.Repeat([]uint32{padding}, width)
			for lane, task := range row {
				if i < len(task) {
					slice[lane] = task[i]
				}
			}
			entries, marks = append(entries, slice...), append(marks, mark)
		}
		starts = append(starts, uint32(len(marks)-len(row[0])))
	}
	return entries, marks, append(starts, uint32(len(marks)))
}

func TestChainsHoldEveryTaskInOrder(t *testing.T) {
	const n = 9001
	uniform := devicetest.Scalars(10, n)
	for name, input := range map[string]struct {
		scalars fr.Vector
		batch   device.Batch
	}{
		"short buckets":    {uniform, device.Batch{Count: n, Bits: 13, Windows: 1}},
		"long buckets":     {uniform, device.Batch{Count: n, Bits: 7, Windows: 3}},
		"a crowded bucket": {append(cycle(n/2+1, uniform[0]), uniform[:n/2]...), device.Batch{Count: n, Bits: 10, Windows: 2}},
		"one entry":        {uniform, device.Batch{Count: 1, Bits: 9, Windows: 1}},
		"zeros":            {make(fr.Vector, n), device.Batch{Count: n, Bits: 9, Windows: 1}},
	} {
		for length, group := range map[int]device.Group{1: device.G1, 5: device.G2, 16: device.G1} {
			t.Run(fmt.Sprint(name, "/", length), func(t *testing.T) {
				b, batch, width := devicetest.NewBench(t), input.batch, 32>>group
				batch.ChainLength = length
				sorted, _ := sortOn(t, b, group, batch, input.scalars)
				entries, marks, starts := plainChains(plainTasks(b, batch, sorted), width, length)
				require.Equal(t, starts, devicetest.Get[uint32](b, sorted.Starts, len(starts)))
				require.True(t, slices.Equal(marks, devicetest.Get[uint32](b, sorted.Marks, len(marks))), "marks")
				require.True(t, slices.Equal(entries, devicetest.Get[uint32](b, sorted.Slices, len(entries))), "slices")
				require.Less(t, len(entries), batch.Count*batch.Windows+256*width, "padding")
			})
		}
	}
}

// chainingCard skips the test on a card that cannot run chains.
func chainingCard(t *testing.T) device.Card {
	t.Helper()
	card := devicetest.Card(t)
	if !card.Properties().Tuning.Chains {
		t.Skip("the card has no affine chains")
	}
	return card
}

// An affine is a point of either group.
type affine[A any] interface {
	*A
	Add(*A, *A) *A
	Neg(*A) *A
}

// A coordinate is an element of either group's field.
type coordinate[E any] interface {
	*E
	Add(*E, *E) *E
	Sub(*E, *E) *E
	Mul(*E, *E) *E
	Sqrt(*E) *E
	Legendre() int
}

// closePoints returns the identity, two points, and small multiples of the first, so that sums
// often meet their own value or its negative. The lowest word of the first one's y is zero, and the
// two share that of x, which the kernel takes as signs of those cases. Addition does not depend on
// the curve's constant, so they lie on whichever curve has the first.
func closePoints[A, E any, P affine[A], C coordinate[E]]() []A {
	points := make([]A, 5)
	parts, xy := device.Values[fp.Element](device.Bytes(points[1:2])), device.Values[E](device.Bytes(points[1:3]))
	for i := range parts {
		parts[i].SetUint64(uint64(5 + i))
	}
	parts[len(parts)/2][0] &^= 1<<32 - 1
	cube := func(x *E) *E { return C(new(E)).Mul(x, C(new(E)).Mul(x, x)) }
	var constant, square E
	C(&constant).Sub(C(&constant).Mul(&xy[1], &xy[1]), cube(&xy[0]))
	for xy[2] = xy[0]; C(&square).Legendre() != 1; C(&square).Add(cube(&xy[2]), &constant) {
		device.Values[uint64](device.Bytes(xy[2:]))[1]++
	}
	C(&xy[3]).Sqrt(&square)
	P(&points[4]).Add(P(&points[3]).Add(&points[1], &points[1]), &points[1])
	return points
}

// plainSums returns so many times the sum of each bucket's entries.
func plainSums[A any, P affine[A]](entries [][]uint32, points []A, times int) []A {
	sums := make([]A, len(entries))
	for bucket, own := range entries {
		for _, entry := range slices.Repeat(own, times) {
			point := points[entry&^negate]
			if entry&negate != 0 {
				P(&point).Neg(&point)
			}
			P(&sums[bucket]).Add(&sums[bucket], &point)
		}
	}
	return sums
}

func TestChainsSumEveryBucket(t *testing.T) {
	t.Run("G1", func(t *testing.T) {
		testChains(t, device.G1, closePoints[bls12381.G1Affine, fp.Element](), func(p *bls12381.G1Affine, sum *device.Sum) { p.FromJacobian(&sum.G1) })
	})
	t.Run("G2", func(t *testing.T) {
		testChains(t, device.G2, closePoints[bls12381.G2Affine, bls12381.E2](), func(p *bls12381.G2Affine, sum *device.Sum) { p.FromJacobian(&sum.G2) })
	})
}

func testChains[A comparable, P affine[A]](t *testing.T, group device.Group, near []A, set func(*A, *device.Sum)) {
	card, n, bits := chainingCard(t), 30_011, 11
	if devicetest.Slow(t) {
		n, bits = 1000>>group+1, 8-int(group)
	}
	uniform, random := devicetest.Scalars(11, n), rand.New(rand.NewPCG(12, 0))
	skewed := append(cycle(n/2+1, uniform[0]), uniform[:n/2]...)
	drawn := func(pool []A) []A {
		points := make([]A, n)
		for i := range points {
			points[i] = pool[random.IntN(len(pool))]
		}
		return points
	}
	ordinary := drawn(device.Values[A](devicetest.Points(group, uniform[:300])))
	for name, input := range map[string]struct {
		points          []A
		scalars         fr.Vector
		length, resumes int
	}{
		"uniform":                 {ordinary, uniform, 3, 0},
		"chains of one slice":     {ordinary, uniform, 1, 0},
		"fewer chains than warps": {ordinary, uniform, 20, 0},
		"a crowded bucket":        {ordinary, skewed, 4, 1},
		"zeros":                   {ordinary, make(fr.Vector, n), 4, 1},
		"close points":            {drawn(near), uniform, 2, 0},
		"close points, crowded":   {drawn(near), skewed, 6, 0},
		"one point":               {drawn(near[1:2]), uniform, 5, 0},
		"only identities":         {drawn(near[:1]), uniform, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b, batch := devicetest.BenchOn(t, card), device.Batch{Count: n, FirstBit: 30, Bits: bits, Windows: 2, ChainLength: input.length}
			sorted, bias := sortOn(t, b, group, batch, input.scalars)
			size, entries := group.SumBytes(), plainEntries(device.BLS12381, batch, input.scalars, bias)
			points, buckets := devicetest.Put(b, input.points), b.Alloc(batch.Buckets()*size)
			for resumed := range 1 + input.resumes {
				b.Accumulate(group, batch, sorted, points, buckets, resumed > 0)
				onCard := devicetest.Get[byte](b, buckets, batch.Buckets()*size)
				lazy := device.Values[fp.Element](onCard)
				for i := range lazy {
					lazy[i].SetBigInt(lazy[i].BigInt(new(big.Int))) // from below 2p
				}
				for bucket, want := range plainSums[A, P](entries, input.points, 1+resumed) {
					var sum device.Sum
					var got A
					sum.AddPlanes(group, onCard[bucket*size:][:size], 0)
					set(&got, &sum)
					require.Equal(t, want, got, "bucket %d, of %d entries", bucket, len(entries[bucket]))
				}
			}
		})
	}
}

func TestPlannedChainsTakeSkewedScalars(t *testing.T) {
	planner, n := plannerOf(chainingCard(t), 0), 1<<20+1
	if strings.Contains(planner.card.Properties().Name, "emulation") {
		n = 9001
	}
	planned, err := planner.Plan(device.MSMProblem{Count: n}, 1<<30)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(batchesOf(planned), func(b device.Batch) bool { return b.ChainLength > 0 }))

	logs, scalars := devicetest.Scalars(13, 257), devicetest.Scalars(14, n)
	for i := range scalars {
		if i%3 > 0 {
			scalars[i] = []fr.Element{{}, fr.One(), scalars[0]}[i/3%3]
		}
	}
	points := slices.Repeat(devicetest.G1Points(logs), n/len(logs)+1)[:n]
	sum, err := planner.once(t.Context(), device.G1, device.Bytes(points), device.Bytes(scalars))
	require.NoError(t, err)
	requireSum(t, device.G1, cycle(n, logs...), scalars, sum)
}
