package ntt

import (
	"context"
	"math/big"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestForwardEvaluatesAndInverseUndoes(t *testing.T) {
	t.Run("cpu", func(t *testing.T) { checkDefinition(t, Options{}) })
	t.Run("gpu", func(t *testing.T) { checkDefinition(t, Options{Device: devicetest.Device(t)}) })
}

func checkDefinition(t *testing.T, opts Options) {
	for _, n := range []int{1, 2, 32, 4096} {
		coefficients := devicetest.Scalars(uint64(n), n)
		values := slices.Clone(coefficients)
		require.NoError(t, Forward(t.Context(), values, opts))

		var root fr.Element
		root.Exp(fr.NewElement(7), new(big.Int).Div(fr.Modulus(), big.NewInt(int64(n))))
		for k := 0; k < n; k += n/32 + 1 {
			var x, want fr.Element
			x.Exp(root, big.NewInt(int64(k)))
			for _, c := range slices.Backward(coefficients) {
				want.Mul(&want, &x).Add(&want, &c)
			}
			require.Equal(t, want, values[k], "value %d of %d", k, n)
		}
		require.NoError(t, Inverse(t.Context(), values, opts))
		require.Equal(t, coefficients, values)
	}
}

func TestBadCallsAreRefused(t *testing.T) {
	for _, n := range []int{0, 3, 12} {
		require.ErrorContains(t, Forward(t.Context(), make([]fr.Element, n), Options{}), "power of two")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, Inverse(ctx, make([]fr.Element, 4), Options{}), context.Canceled)
}

func TestAVectorStaysOnTheCard(t *testing.T) {
	const n = 64
	coefficients, got := devicetest.Scalars(1, n), make(fr.Vector, n)
	want := slices.Clone(coefficients)
	require.NoError(t, Forward(t.Context(), want, Options{}))
	utils.BitReverse(want)

	v, err := On(devicetest.Device(t), 0).NewVector(n)
	require.NoError(t, err)
	defer v.Close()
	require.NoError(t, v.Set(10, coefficients[10:]))
	require.NoError(t, v.Set(0, coefficients[:10]))
	require.NoError(t, v.Forward(t.Context()))
	require.NoError(t, v.Inverse(t.Context()))
	require.NoError(t, v.ForwardBitReversed(t.Context()))
	require.NoError(t, v.Get(0, got))
	require.Equal(t, want, got)

	require.ErrorContains(t, v.Get(1, got), "64 elements from index 1 are outside a vector of 64")
	v.Close()
	require.ErrorIs(t, v.Forward(t.Context()), errClosed)
	_, err = On(devicetest.Device(t), 1000).NewVector(n)
	require.ErrorIs(t, err, cuda.ErrOutOfMemory)
}
