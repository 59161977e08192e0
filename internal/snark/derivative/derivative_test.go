package derivative

import (
	"math/big"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestAPowerOfXIsMultipliedByItsExponent(t *testing.T) {
	for _, n := range []int{1, 2, 16, 1 << 16} {
		root, err := fr.Generator(uint64(n))
		require.NoError(t, err)
		for _, exponent := range []int{0, n / 3, n - 1} {
			var ratio fr.Element
			ratio.Exp(root, big.NewInt(int64(exponent)))
			values, want, factor := fr.Vector{fr.One()}, make(fr.Vector, n), fr.NewElement(uint64(exponent))
			for i := range n - 1 {
				values = append(values, *new(fr.Element).Mul(&values[i], &ratio))
			}
			want.ScalarMul(values, &factor)
			require.NoError(t, Apply(t.Context(), values))
			require.True(t, slices.Equal(want, values), "X^%d on %d points", exponent, n)
		}
	}
}

func TestTheTransposeMovesAcrossAnInnerProduct(t *testing.T) {
	for _, n := range []int{1, 2, 512} {
		x, y := devicetest.Scalars(1, n), devicetest.Scalars(2, n)
		dx, dy := slices.Clone(x), slices.Clone(y)
		require.NoError(t, Apply(t.Context(), dx))
		require.NoError(t, ApplyTransposed(t.Context(), dy))
		require.Equal(t, dx.InnerProduct(y), x.InnerProduct(dy))
	}
}
