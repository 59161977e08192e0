package msm

import (
	"context"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestSumsHaveTheirClosedForm(t *testing.T) {
	t.Run("cpu", func(t *testing.T) { checkClosedForm(t, Options{}) })
	t.Run("gpu", func(t *testing.T) { checkClosedForm(t, Options{Device: devicetest.Device(t)}) })
}

func checkClosedForm(t *testing.T, opts Options) {
	logs, scalars := devicetest.Scalars(1, 70), devicetest.Scalars(2, 70)
	logs[5].SetZero()
	g1, g2 := devicetest.G1Points(logs), devicetest.G2Points(logs)
	for _, n := range []int{0, 1, 70} {
		prefix := logs[:n]
		total := []fr.Element{prefix.InnerProduct(scalars[:n])}

		sum1, err := G1(t.Context(), g1[:n], scalars[:n], opts)
		require.NoError(t, err)
		require.Equal(t, devicetest.G1Points(total)[0], *new(bls12381.G1Affine).FromJacobian(&sum1))
		sum2, err := G2(t.Context(), g2[:n], scalars[:n], opts)
		require.NoError(t, err)
		require.Equal(t, devicetest.G2Points(total)[0], *new(bls12381.G2Affine).FromJacobian(&sum2))
	}
}

func TestBadCallsAreRefused(t *testing.T) {
	_, err := G1(t.Context(), make([]bls12381.G1Affine, 2), make([]fr.Element, 3), Options{})
	require.ErrorContains(t, err, "2 points but 3 scalars")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = G2(ctx, make([]bls12381.G2Affine, 1), make([]fr.Element, 1), Options{})
	require.ErrorIs(t, err, context.Canceled)
}
