package msm

import (
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kilnzk/kiln/msm/internal/fixedbase"
)

// A Multiplier sets dst[i] to scalars[i] times a group's generator, which is how keys for tests are
// made. dst must be at least as long as scalars. It runs on the caller's goroutine, and is safe for
// concurrent use. Its table grows with use, to 48 MiB for G1 and twice that for G2.
type Multiplier[Affine, Scalar any] func(dst []Affine, scalars []Scalar)

// Multipliers returns a multiplier for each group.
func Multipliers() (Multiplier[bls12381.G1Affine, fr.Element], Multiplier[bls12381.G2Affine, fr.Element]) {
	_, _, g1, g2 := bls12381.Generators()
	return fixedbase.New[fp.Element, fr.Element](g1), fixedbase.New[bls12381.E2, fr.Element](g2)
}

// MultipliersBN254 is [Multipliers] on BN254.
func MultipliersBN254() (Multiplier[bn254.G1Affine, bn254fr.Element], Multiplier[bn254.G2Affine, bn254fr.Element]) {
	_, _, g1, g2 := bn254.Generators()
	return fixedbase.New[bn254fp.Element, bn254fr.Element](g1), fixedbase.New[bn254.E2, bn254fr.Element](g2)
}
