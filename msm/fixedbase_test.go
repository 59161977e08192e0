package msm

import (
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func checkMultiplier[A, S any](t *testing.T, multiply Multiplier[A, S], reference func(*A, []S) []A, generator A, scalars []S) {
	scalars = append(scalars, *new(S))
	got := make([]A, len(scalars))
	got[len(got)-1] = generator
	multiply(got, scalars)
	require.Equal(t, reference(&generator, scalars), got)
}

func TestMultipliersAgreeWithGnarkCrypto(t *testing.T) {
	in1, in2 := Multipliers()
	_, _, g1, g2 := bls12381.Generators()
	checkMultiplier(t, in1, bls12381.BatchScalarMultiplicationG1, g1, devicetest.Scalars(1, 80))
	checkMultiplier(t, in2, bls12381.BatchScalarMultiplicationG2, g2, devicetest.Scalars(1, 80))

	bnIn1, bnIn2 := MultipliersBN254()
	_, _, bn1, bn2 := bn254.Generators()
	scalars := devicetest.As[bn254fr.Element](devicetest.ScalarsOf(device.BN254, 1, 80))
	checkMultiplier(t, bnIn1, bn254.BatchScalarMultiplicationG1, bn1, scalars)
	checkMultiplier(t, bnIn2, bn254.BatchScalarMultiplicationG2, bn2, scalars)
}
