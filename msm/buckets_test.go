package msm

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// coordinates reads elements of Fp or Fp2 from the card's words, and checks that each is below 2p.
func coordinates(t *testing.T, group device.Group, words []fp.Element) (values []bls12381.E2) {
	t.Helper()
	for parts := range slices.Chunk(words, group.AffineBytes()/2/fp.Bytes) {
		var value [2]fp.Element
		for i, part := range parts {
			bytes := slices.Clone(device.Bytes(part[:]))
			slices.Reverse(bytes)
			number := new(big.Int).SetBytes(bytes)
			require.Negative(t, number.Cmp(new(big.Int).Lsh(fp.Modulus(), 1)), "%x is not below 2p", number)
			value[i].Add(&part, &fp.Element{}) // It subtracts p if it can.
		}
		values = append(values, bls12381.E2{A0: value[0], A1: value[1]})
	}
	return values
}

// requireMultiples checks that the XYZZ points on the card are logs[i] * G.
func requireMultiples(t *testing.T, b *devicetest.Bench, group device.Group, sums device.Ptr, logs fr.Vector) {
	t.Helper()
	words := len(logs) * group.SumBytes() / fp.Bytes
	got := coordinates(t, group, devicetest.Get[fp.Element](b, sums, words))
	want := coordinates(t, group, devicetest.Get[fp.Element](b, devicetest.Put(b, devicetest.Points(group, logs)), words/2))
	for i := range logs {
		x, y, zz, zzz := &got[4*i], &got[4*i+1], &got[4*i+2], &got[4*i+3]
		require.Equal(t, logs[i].IsZero(), zz.IsZero(), "whether sum %d is the identity", i)
		if zz.IsZero() {
			continue
		}
		var left, right bls12381.E2
		require.Equal(t, x, left.Mul(&want[2*i], zz), "x of sum %d", i)
		require.Equal(t, y, left.Mul(&want[2*i+1], zzz), "y of sum %d", i)
		require.Equal(t, left.Square(zz).Mul(&left, zz), right.Square(zzz), "denominators of sum %d", i)
	}
}

// Points are multiples from -2 to 2 of one point. So at any step of a bucket's sum or of its
// reduction, a term may be the identity, the sum or the sum's negative, in some lanes of a warp and
// not in others. Buckets have from no entries to several tiles, and are resumed twice.
func TestBucketsAndPlanesOfPointsThatDoubleAndCancel(t *testing.T) {
	for groupName, group := range groups {
		for arithmetic, card := range devicetest.Arithmetics(t) {
			t.Run(groupName+"/"+arithmetic, func(t *testing.T) { checkBuckets(t, devicetest.BenchOn(t, card), group) })
		}
	}
}

func checkBuckets(t *testing.T, b *devicetest.Bench, group device.Group) {
	const n, bits = 700, 8
	random, unit := rand.New(rand.NewPCG(1, 2)), devicetest.Scalars(1, 1)[0]
	batch, bias := device.Batch{Count: n, Bits: bits, Windows: 1}, [4]uint64{1 << (bits - 1)}
	scratchBytes, err := b.Card.MSMScratchBytes(group, batch)
	require.NoError(t, err)
	scratch, prepared, buckets := b.Alloc(scratchBytes), b.Alloc(device.PreparedBytes(n)), b.Alloc(batch.Buckets()*group.SumBytes())

	want := make(fr.Vector, batch.Buckets())
	for round := range 3 {
		logs, scalars := make(fr.Vector, n), make(fr.Vector, n)
		for i := range logs {
			logs[i].SetInt64(random.Int64N(5)-2).Mul(&logs[i], &unit)
			bucket := 1 + random.Int64N(1+random.Int64N(int64(len(want)-1)))
			if i%6 == 0 {
				bucket = int64(50 * (round%2 + 1))
			}
			if scalars[i].SetInt64(bucket); random.IntN(2) == 0 {
				want[bucket].Add(&want[bucket], &logs[i])
			} else {
				scalars[i].Neg(&scalars[i])
				want[bucket].Sub(&want[bucket], &logs[i])
			}
		}
		b.PrepareScalars(group.Curve(), prepared, device.Scalars{A: devicetest.Put(b, scalars), Count: n, AScale: fr.One()}, bias)
		points := devicetest.Put(b, devicetest.Points(group, logs))
		b.Accumulate(group, batch, b.SortBatch(group, batch, prepared, scratch), points, buckets, round > 0)
		requireMultiples(t, b, group, buckets, want)
	}

	wantPlanes := make(fr.Vector, bits)
	for bucket := range want {
		for bit := range wantPlanes {
			if bucket>>bit&1 == 1 {
				wantPlanes[bit].Add(&wantPlanes[bit], &want[bucket])
			}
		}
	}
	planes := b.Alloc(bits * group.SumBytes())
	b.Reduce(group, batch, planes, buckets, scratch)
	requireMultiples(t, b, group, planes, wantPlanes)
}
