package cpu

import (
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/snark"
)

func TestMultiplyEncodesPointsAsAKeyFileDoes(t *testing.T) {
	_, _, g1, g2 := bls12381.Generators()
	for section, want := range map[snark.Section][]byte{
		snark.H:  slices.Concat(new(bls12381.G1Affine).Marshal(), g1.Marshal()),
		snark.B2: slices.Concat(new(bls12381.G2Affine).Marshal(), g2.Marshal()),
	} {
		got := make([]byte, len(want))
		require.NoError(t, newMultiplier().Multiply(section, []fr.Element{{}, fr.One()}, got))
		require.Equal(t, want, got)
	}
}

func TestMultiplyChecksSizes(t *testing.T) {
	require.NoError(t, newMultiplier().Multiply(snark.A, nil, nil))
	require.Error(t, newMultiplier().Multiply(snark.B2, make([]fr.Element, 1), make([]byte, 96)))
}
