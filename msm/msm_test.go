package msm

import (
	"context"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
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
	checkCall(t, device.G1, G1, opts, func(p bls12381.G1Jac) device.Sum { return device.Sum{G1: p} })
	checkCall(t, device.G2, G2, opts, func(p bls12381.G2Jac) device.Sum { return device.Sum{G2: p} })
	checkCall(t, device.BN254G1, G1BN254, opts, func(p bn254.G1Jac) device.Sum { return device.Sum{BN254G1: p} })
	checkCall(t, device.BN254G2, G2BN254, opts, func(p bn254.G2Jac) device.Sum { return device.Sum{BN254G2: p} })
}

func checkCall[A, J any, S ~[4]uint64](t *testing.T, group device.Group, call func(context.Context, []A, []S, Options) (J, error), opts Options, asSum func(J) device.Sum) {
	logs, scalars := devicetest.ScalarsOf(group.Curve(), 1, 70), devicetest.ScalarsOf(group.Curve(), 2, 70)
	logs[5] = device.Scalar{}
	points := device.Values[A](devicetest.Points(group, logs))
	for _, n := range []int{0, 1, 70} {
		sum, err := call(t.Context(), points[:n], devicetest.As[S](scalars[:n]), opts)
		require.NoError(t, err)
		requireSum(t, group, logs[:n], scalars[:n], asSum(sum))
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

func TestResidentPointsOfBN254(t *testing.T) {
	const n = 40
	card := On(devicetest.Device(t), 0)
	logs, scalars := devicetest.ScalarsOf(device.BN254, 1, n), devicetest.ScalarsOf(device.BN254, 2, n)
	g1, err := card.NewG1BN254(n)
	require.NoError(t, err)
	defer g1.Close()
	g2, err := card.NewG2BN254(n)
	require.NoError(t, err)
	defer g2.Close()

	// The first point is left as the identity.
	logs[0] = device.Scalar{}
	require.NoError(t, g1.SetPoints(1, device.Values[bn254.G1Affine](devicetest.Points(device.BN254G1, logs[1:]))))
	require.NoError(t, g2.SetPoints(1, device.Values[bn254.G2Affine](devicetest.Points(device.BN254G2, logs[1:]))))
	require.NoError(t, g1.SetScalars(0, devicetest.As[bn254fr.Element](scalars)))
	require.NoError(t, g2.SetScalars(0, devicetest.As[bn254fr.Element](scalars)))
	var sum device.Sum
	sum.BN254G1, err = g1.Sum(t.Context())
	require.NoError(t, err)
	sum.BN254G2, err = g2.Sum(t.Context())
	require.NoError(t, err)
	requireSum(t, device.BN254G1, logs, scalars, sum)
	requireSum(t, device.BN254G2, logs, scalars, sum)

	refused, err := On(devicetest.Device(t), 1000).NewG1BN254(n)
	require.ErrorIs(t, err, cuda.ErrOutOfMemory)
	require.Nil(t, refused)
}
