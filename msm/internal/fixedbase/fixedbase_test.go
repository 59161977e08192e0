package fixedbase

import (
	"math/big"
	"math/rand/v2"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
)

// awkwardScalars returns values around the digits' boundaries, then random ones.
func awkwardScalars(n int) []fr.Element {
	scalars := make([]fr.Element, 0, n)
	for _, shift := range []uint{0, 4, 7, 11, 15, 16, 63, 64, 127, 240, 252, 254} {
		for _, offset := range []int64{-1, 0, 1} {
			var x, negated fr.Element
			x.SetBigInt(new(big.Int).Add(new(big.Int).Lsh(big.NewInt(1), shift), big.NewInt(offset)))
			scalars = append(scalars, x, *negated.Neg(&x))
		}
	}
	for random := rand.New(rand.NewPCG(1, 1)); len(scalars) < n; {
		scalars = append(scalars, testcircuit.Scalar(random))
	}
	return scalars
}

func TestMultiplyAgreesWithGnarkAtEveryWidth(t *testing.T) {
	scalars := awkwardScalars(additionBatch + 3)
	_, _, g1, _ := bls12381.Generators()
	want := bls12381.BatchScalarMultiplicationG1(&g1, scalars)
	for width, seen := range map[int]int{5: -len(scalars), 8: 0, 12: 10_000, 16: 1 << 20} {
		f, got := fixedBase[fp.Element, *fp.Element]{generator: affine[fp.Element](g1), seen: seen}, make([]affine[fp.Element], len(want))
		f.multiply(got, func(i int) [4]uint64 { return scalars[i].Bits() })
		require.Equal(t, width, f.width)
		require.Equal(t, device.Bytes(want), device.Bytes(got), width)
	}
}

func TestAdderHandlesInfinityEqualAndOppositePoints(t *testing.T) {
	multiple := func(n int64) affine[fp.Element] {
		return affine[fp.Element](*new(bls12381.G1Affine).ScalarMultiplicationBase(big.NewInt(n)))
	}
	starts := []int64{0, 3, -3, 5}
	for sign, negate := range map[int64]bool{1: false, -1: true} {
		var a adder[fp.Element, *fp.Element]
		q, sums := multiple(3), make([]affine[fp.Element], len(starts))
		for i, n := range starts {
			sums[i] = multiple(n)
			a.add(&sums[i], &q, negate)
		}
		a.flush()
		for i, n := range starts {
			require.Equal(t, multiple(n+3*sign), sums[i], "%d%+d", n, 3*sign)
		}
	}
}

func BenchmarkMultiply(b *testing.B) {
	scalars := awkwardScalars(1 << 14)
	_, _, g1, _ := bls12381.Generators()
	f, dst := fixedBase[fp.Element, *fp.Element]{generator: affine[fp.Element](g1)}, make([]affine[fp.Element], len(scalars))
	f.tableFor(1 << 20)
	for b.Loop() {
		f.multiply(dst, func(i int) [4]uint64 { return scalars[i].Bits() })
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(scalars)), "ns/point")
}

func BenchmarkGnarkCrypto(b *testing.B) {
	scalars := awkwardScalars(1 << 14)
	_, _, g1, _ := bls12381.Generators()
	for b.Loop() {
		bls12381.BatchScalarMultiplicationG1(&g1, scalars)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(scalars)), "ns/point")
}
