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

// An element is a + bu with u^2 = -1, where b is zero in G1.
type element [2]*big.Int

// coordinates reads elements of Fp or Fp2 from the card's words, and checks that each is below 2p.
func coordinates(t *testing.T, group device.Group, words []byte) (values []element) {
	t.Helper()
	p, size := devicetest.BaseModulus(group.Curve())
	inverseR := new(big.Int).ModInverse(new(big.Int).Lsh(big.NewInt(1), uint(8*size)), p)
	for parts := range slices.Chunk(words, size*group.Degree()) {
		value := element{new(big.Int), new(big.Int)}
		for i, part := range value[:group.Degree()] {
			slices.Reverse(parts[i*size:][:size])
			part.SetBytes(parts[i*size:][:size])
			require.Negative(t, part.Cmp(new(big.Int).Lsh(p, 1)), "%x is not below 2p", part)
			part.Mul(part, inverseR)
		}
		values = append(values, value)
	}
	return values
}

// product returns the product of elements modulo p, as text.
func product(p *big.Int, factors ...element) string {
	a, b := big.NewInt(1), new(big.Int)
	mul := func(x, y *big.Int) *big.Int { return new(big.Int).Mul(x, y) }
	for _, f := range factors {
		a, b = new(big.Int).Sub(mul(a, f[0]), mul(b, f[1])), new(big.Int).Add(mul(a, f[1]), mul(b, f[0]))
	}
	return fmt.Sprint(a.Mod(a, p), b.Mod(b, p))
}

// requireMultiples checks that the XYZZ points on the card are logs[i] * G.
func requireMultiples(t *testing.T, b *devicetest.Bench, group device.Group, sums device.Ptr, logs []device.Scalar) {
	t.Helper()
	p, _ := devicetest.BaseModulus(group.Curve())
	got := coordinates(t, group, devicetest.Get[byte](b, sums, len(logs)*group.SumBytes()))
	want := coordinates(t, group, devicetest.Points(group, logs))
	for i, log := range logs {
		x, y, zz, zzz := got[4*i], got[4*i+1], got[4*i+2], got[4*i+3]
		require.Equal(t, log == device.Scalar{}, product(p, zz) == "0 0", "whether sum %d is the identity", i)
		if log == (device.Scalar{}) {
			continue
		}
		require.Equal(t, product(p, want[2*i], zz), product(p, x), "x of sum %d", i)
		require.Equal(t, product(p, want[2*i+1], zzz), product(p, y), "y of sum %d", i)
		require.Equal(t, product(p, zz, zz, zz), product(p, zzz, zzz), "denominators of sum %d", i)
	}
}

func multiples(curve device.Curve, weights []int64, unit device.Scalar) (scalars []device.Scalar) {
	for _, weight := range weights {
		scalars = append(scalars, devicetest.Multiple(curve, weight, unit))
	}
	return scalars
}

// Points are multiples from -2 to 2 of one point. So at any step of a bucket's sum or of its
// reduction, a term may be the identity, the sum or the sum's negative, in some lanes of a warp and
// not in others. Buckets have from no entries to several tiles, and running sums are resumed twice.
func TestBucketsAndPlanesOfPointsThatDoubleAndCancel(t *testing.T) {
	const n = 700
	for _, group := range devicetest.Groups {
		for digits, batch := range map[string]device.Batch{"binary": {Count: n, Bits: 8, Windows: 1}, "Eisenstein": {Count: n, Bits: 10, Windows: 1, Side: 18}} {
			for arithmetic, card := range devicetest.Arithmetics(t) {
				t.Run(fmt.Sprint(group, "/", digits, "/", arithmetic), func(t *testing.T) { checkBuckets(t, devicetest.BenchOn(t, card), group, batch, 3) })
			}
			for _, batch.AffineLines = range slices.Compact([]bool{false, batch.Side > 0}) {
				if batch.Affine = true; group.Curve() == device.BLS12381 {
					t.Run(fmt.Sprint(group, "/", digits, "/affine/", batch.AffineLines), func(t *testing.T) {
						checkBuckets(t, devicetest.BenchOn(t, affineCard(t)), group, batch, 1)
					})
				}
			}
		}
	}
}

// The lines of these have several pieces after each level.
func TestPlanesOfWideWindows(t *testing.T) {
	for _, batch := range []device.Batch{{Bits: 15}, {Bits: 16}, {Bits: 15, Side: 138}} {
		batch.Count, batch.Windows = 700, 1
		checkBuckets(t, devicetest.NewBench(t), device.BN254G1, batch, 1)
	}
}

func checkBuckets(t *testing.T, b *devicetest.Bench, group device.Group, batch device.Batch, rounds int) {
	curve, size := group.Curve(), group.SumBytes()
	random, unit := rand.New(rand.NewPCG(1, 2)), devicetest.ScalarsOf(curve, 1, 1)[0]
	work, want := device.Accumulation{Buckets: b.Alloc(batch.Buckets() * size), Scratch: scratchFor(t, b, group, batch)}, make([]int64, batch.Buckets())
	for round := range rounds {
		weights, crowded := make([]int64, batch.Count), 4+round%2
		digits := drawDigits(batch, uint64(round), func(i, digit int) int { return []int{crowded, digit, digit, digit, digit, 0}[i%6] })
		for i := range weights {
			weights[i] = random.Int64N(5) - 2
		}
		for bucket, list := range plainLists(batch, digits) {
			for _, entry := range list {
				want[bucket] += (1 - 2*int64(entry/negate)) * weights[entry&^negate]
			}
		}
		work.Points, work.Resume = devicetest.Put(b, devicetest.Points(group, multiples(curve, weights, unit))), round > 0
		b.SortBatch(group, batch, putDigits(b, batch, digits), work.Scratch)
		if b.Accumulate(group, batch, work); rounds > 1 {
			requireMultiples(t, b, group, work.Buckets, multiples(curve, want, unit))
		}
	}
	pieces, planes := b.Alloc(batch.PieceBytes(group)), b.Alloc(batch.Planes()*size)
	b.Reduce(group, batch, pieces, work.Buckets, work.Scratch)
	batch.Count = 0
	b.SumPlanes(group, batch, planes, pieces, scratchFor(t, b, group, batch))
	requireMultiples(t, b, group, planes, plainPlanes(curve, batch, want, unit))
}

// plainPlanes returns the logarithms of the planes, for buckets that are multiples of unit * G.
func plainPlanes(curve device.Curve, batch device.Batch, buckets []int64, unit device.Scalar) (logs []device.Scalar) {
	w := curve.CubeRoot()
	for bit := range batch.Planes() {
		plane := new(big.Int)
		for bucket, multiple := range buckets {
			weight := new(big.Int)
			if x, y, _ := kitePoint(batch.Side, bucket/3); multiple != 0 && batch.Side > 0 {
				x, y = x>>bit&1, y>>bit&1
				weight.Mul(big.NewInt(int64(y)), w).Add(weight, big.NewInt(int64(x+y)))
				weight.Mul(weight, new(big.Int).Exp(w, big.NewInt(int64(2-bucket%3)), nil))
			} else if multiple != 0 {
				weight.SetUint64(uint64(bucketWeight(batch, w, bucket).Bit(bit)))
			}
			plane.Add(plane, weight.Mul(weight, big.NewInt(multiple)))
		}
		logs = append(logs, curve.Scalar(plane.Mul(plane, curve.Integer(unit))))
	}
	return logs
}
