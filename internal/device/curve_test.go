package device

import (
	"math/big"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/stretchr/testify/require"
)

func TestRootsAreThoseOfGnarksDomains(t *testing.T) {
	for logOrder := range BN254.MaxLogTransform() + 2 {
		root, err := fr.Generator(1 << logOrder)
		require.NoError(t, err)
		require.Equal(t, Scalar(root), BLS12381.RootOfUnity(logOrder))
		other, err := bn254fr.Generator(1 << logOrder)
		require.NoError(t, err)
		require.Equal(t, Scalar(other), BN254.RootOfUnity(logOrder))
	}
}

func TestScalarsAreIntegersModuloTheOrder(t *testing.T) {
	for _, curve := range Curves {
		minusTwo := curve.Scalar(big.NewInt(-2))
		require.Equal(t, new(big.Int).Sub(curve.Order(), big.NewInt(2)), curve.Integer(minusTwo))
		require.Equal(t, new(big.Int).Rsh(curve.Order(), 1), curve.Integer(curve.Inverse(minusTwo)))
	}
}
