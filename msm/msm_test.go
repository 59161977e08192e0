package msm

import (
	"context"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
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

func TestResidentPointsServeManySums(t *testing.T) {
	const n = 90
	card, logs := On(devicetest.Device(t), 0), devicetest.Scalars(1, n)
	resident, err := card.NewG1(n)
	require.NoError(t, err)
	defer resident.Close()
	points := devicetest.G1Points(logs)
	require.NoError(t, resident.SetPoints(50, points[50:]))
	require.NoError(t, resident.SetPoints(0, points[:50]))
	scalars := make(fr.Vector, n)
	for _, first := range []int{n, 0, 70} {
		copy(scalars[first:], devicetest.Scalars(uint64(first), n))
		require.NoError(t, resident.SetScalars(first, scalars[first:]))
		sum, err := resident.Sum(t.Context())
		require.NoError(t, err)
		requireSum(t, device.G1, logs, scalars, device.Sum{G1: sum})
	}

	require.ErrorContains(t, resident.SetScalars(1, scalars), "90 elements from index 1 are outside an MSM of 90")
	require.ErrorContains(t, resident.SetPoints(-1, points[:1]), "outside")
	resident.Close()
	_, err = resident.Sum(t.Context())
	require.ErrorIs(t, err, errClosed)
	_, err = card.NewG2(0)
	require.ErrorContains(t, err, "must be from 1 to 2^28")
	_, err = On(devicetest.Device(t), 1000).NewG2(n)
	require.ErrorIs(t, err, cuda.ErrOutOfMemory)
}
