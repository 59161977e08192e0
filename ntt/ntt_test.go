package ntt

import (
	"context"
	"math/big"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestForwardEvaluatesAndInverseUndoes(t *testing.T) {
	t.Run("cpu", func(t *testing.T) { checkDefinition(t, Options{}) })
	t.Run("gpu", func(t *testing.T) { checkDefinition(t, Options{Device: devicetest.Device(t)}) })
}

func checkDefinition(t *testing.T, opts Options) {
	checkCalls(t, device.BLS12381, 7, Forward, Inverse, opts)
	checkCalls(t, device.BN254, 5, ForwardBN254, InverseBN254, opts)
}

func checkCalls[S ~[4]uint64](t *testing.T, curve device.Curve, generator int64, forward, inverse func(context.Context, []S, Options) error, opts Options) {
	r := curve.Order()
	for _, n := range []int{1, 2, 32, 4096} {
		coefficients := devicetest.As[S](devicetest.ScalarsOf(curve, uint64(n), n))
		values := slices.Clone(coefficients)
		require.NoError(t, forward(t.Context(), values, opts))

		root := new(big.Int).Exp(big.NewInt(generator), new(big.Int).Div(r, big.NewInt(int64(n))), r)
		for k := 0; k < n; k += n/32 + 1 {
			x, want := new(big.Int).Exp(root, big.NewInt(int64(k)), r), new(big.Int)
			for _, c := range slices.Backward(coefficients) {
				want.Mul(want, x).Add(want, curve.Integer(c)).Mod(want, r)
			}
			require.Equal(t, S(curve.Scalar(want)), values[k], "value %d of %d on %s", k, n, curve)
		}
		require.NoError(t, inverse(t.Context(), values, opts))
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

func TestAVectorOfBN254(t *testing.T) {
	const n = 64
	card, got := On(devicetest.Device(t), 0), devicetest.As[bn254fr.Element](devicetest.ScalarsOf(device.BN254, 1, n))
	v, err := card.NewVectorBN254(n)
	require.NoError(t, err)
	defer v.Close()
	require.NoError(t, v.Set(0, got))
	want := slices.Clone(got)
	require.NoError(t, ForwardBN254(t.Context(), want, Options{}))
	require.NoError(t, v.Forward(t.Context()))
	require.NoError(t, v.Get(0, got))
	require.Equal(t, want, got)

	_, err = card.NewVectorBN254(1 << 28)
	require.ErrorContains(t, err, "a power of two up to 2^27")
}
