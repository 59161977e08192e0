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

// requireMultiples checks that the XYZZ points on the card are weights[i] * unit * G.
func requireMultiples(t *testing.T, b *devicetest.Bench, group device.Group, sums device.Ptr, weights []int64, unit device.Scalar) {
	t.Helper()
	p, _ := devicetest.BaseModulus(group.Curve())
	got := coordinates(t, group, devicetest.Get[byte](b, sums, len(weights)*group.SumBytes()))
	want := coordinates(t, group, devicetest.Points(group, multiples(group.Curve(), weights, unit)))
	for i, weight := range weights {
		x, y, zz, zzz := got[4*i], got[4*i+1], got[4*i+2], got[4*i+3]
		require.Equal(t, weight == 0, product(p, zz) == "0 0", "whether sum %d is the identity", i)
		if weight == 0 {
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
// not in others. Buckets have from no entries to several tiles, and are resumed twice.
func TestBucketsAndPlanesOfPointsThatDoubleAndCancel(t *testing.T) {
	for _, group := range devicetest.Groups {
		for arithmetic, card := range devicetest.Arithmetics(t) {
			t.Run(group.String()+"/"+arithmetic, func(t *testing.T) { checkBuckets(t, devicetest.BenchOn(t, card), group) })
		}
	}
}

func checkBuckets(t *testing.T, b *devicetest.Bench, group device.Group) {
	const n, bits = 700, 8
	curve := group.Curve()
	random, unit := rand.New(rand.NewPCG(1, 2)), devicetest.ScalarsOf(curve, 1, 1)[0]
	batch, bias := device.Batch{Count: n, Bits: bits, Windows: 1}, [4]uint64{1 << (bits - 1)}
	scratchBytes, err := b.Card.MSMScratchBytes(group, batch)
	require.NoError(t, err)
	scratch, prepared, buckets := b.Alloc(scratchBytes), b.Alloc(device.PreparedBytes(n)), b.Alloc(batch.Buckets()*group.SumBytes())

	want := make([]int64, batch.Buckets())
	for round := range 3 {
		weights, digits := make([]int64, n), make([]int64, n)
		for i := range weights {
			weights[i] = random.Int64N(5) - 2
			bucket := 1 + random.Int64N(1+random.Int64N(int64(len(want)-1)))
			if i%6 == 0 {
				bucket = int64(50 * (round%2 + 1))
			}
			sign := 1 - 2*random.Int64N(2)
			digits[i] = sign * bucket
			want[bucket] += sign * weights[i]
		}
		b.PrepareScalars(curve, prepared, device.Scalars{A: devicetest.Put(b, multiples(curve, digits, curve.One())), Count: n, AScale: curve.One()}, bias)
		points := devicetest.Put(b, devicetest.Points(group, multiples(curve, weights, unit)))
		b.Accumulate(group, batch, b.SortBatch(group, batch, prepared, scratch), points, buckets, round > 0)
		requireMultiples(t, b, group, buckets, want, unit)
	}

	wantPlanes := make([]int64, bits)
	for bucket := range want {
		for bit := range wantPlanes {
			if bucket>>bit&1 == 1 {
				wantPlanes[bit] += want[bucket]
			}
		}
	}
	planes := b.Alloc(bits * group.SumBytes())
	b.Reduce(group, batch, planes, buckets, scratch)
	requireMultiples(t, b, group, planes, wantPlanes, unit)
}
