package cpu

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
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
	_, _, g1, g2 := bls12381.Generators()
	var want1, want2 []byte
	for _, p := range bls12381.BatchScalarMultiplicationG1(&g1, scalars) {
		want1 = append(want1, p.Marshal()...)
	}
	for _, p := range bls12381.BatchScalarMultiplicationG2(&g2, scalars[:80]) {
		want2 = append(want2, p.Marshal()...)
	}
	for width, seen := range map[int]int{5: -len(scalars), 8: 0, 12: 10_000, 16: 1 << 20} {
		t.Run(fmt.Sprint(width), func(t *testing.T) {
			m := newMultiplier()
			m.g1.seen = seen
			got := make([]byte, len(want1))
			require.NoError(t, m.Multiply(snark.H, scalars, got))
			require.Equal(t, width, m.g1.width)
			require.Equal(t, want1, got)
		})
	}
	got := make([]byte, len(want2))
	require.NoError(t, newMultiplier().Multiply(snark.B2, scalars[:80], got))
	require.Equal(t, want2, got)
}

func TestMultiplyChecksSizes(t *testing.T) {
	require.NoError(t, newMultiplier().Multiply(snark.A, nil, nil))
	require.Error(t, newMultiplier().Multiply(snark.B2, make([]fr.Element, 1), make([]byte, 96)))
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
	for _, section := range []snark.Section{snark.H, snark.B2} {
		b.Run(section.String(), func(b *testing.B) {
			m := newMultiplier()
			m.g1.seen, m.g2.seen = 1<<20, 1<<20
			dst := make([]byte, len(scalars)*section.PointBytes())
			require.NoError(b, m.Multiply(section, nil, nil))
			for b.Loop() {
				require.NoError(b, m.Multiply(section, scalars, dst))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(scalars)), "ns/point")
		})
	}
}
