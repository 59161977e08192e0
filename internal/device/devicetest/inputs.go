package devicetest

import (
	"math/big"
	"math/rand/v2"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// Groups lists those of every curve.
var Groups = []device.Group{device.G1, device.G2, device.BN254G1, device.BN254G2}

// As views scalars as another type of them, such as a curve's fr.Element.
func As[To, From ~[4]uint64](scalars []From) []To { return device.Values[To](device.Bytes(scalars)) }

// ScalarsOf returns uniform scalars.
func ScalarsOf(curve device.Curve, seed uint64, count int) []device.Scalar {
	random := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)})
	scalars, order := make([]device.Scalar, count), curve.Order()
	var bytes [device.ScalarBytes]byte
	var x big.Int
	for i := 0; i < count; {
		_, _ = random.Read(bytes[:]) // It never fails.
		bytes[0] &= 0xff >> (8*len(bytes) - curve.ScalarBits())
		if x.SetBytes(bytes[:]).Cmp(order) < 0 {
			scalars[i] = curve.Scalar(&x)
			i++
		}
	}
	return scalars
}

// Scalars is ScalarsOf BLS12-381.
func Scalars(seed uint64, count int) fr.Vector {
	return As[fr.Element](ScalarsOf(device.BLS12381, seed, count))
}

// EdgeScalarsOf returns scalars at the boundaries where a sign or a digit changes.
func EdgeScalarsOf(curve device.Curve) (edges []device.Scalar) {
	around := func(centre *big.Int) {
		for offset := int64(-1); offset <= 1; offset++ {
			x := new(big.Int).Add(centre, big.NewInt(offset))
			edges = append(edges, curve.Scalar(x), curve.Scalar(new(big.Int).Neg(x)))
		}
	}
	around(new(big.Int))
	around(new(big.Int).Rsh(curve.Order(), 1))
	for _, bit := range []int{3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 31, 32, 64, 128, curve.ScalarBits() - 2, curve.ScalarBits() - 1} {
		around(new(big.Int).Lsh(big.NewInt(1), uint(bit)))
	}
	return edges
}

// EdgeScalars is EdgeScalarsOf BLS12-381.
func EdgeScalars() fr.Vector { return As[fr.Element](EdgeScalarsOf(device.BLS12381)) }

// Multiple returns k times a scalar.
func Multiple(curve device.Curve, k int64, s device.Scalar) device.Scalar {
	return curve.Scalar(new(big.Int).Mul(big.NewInt(k), curve.Integer(s)))
}

// InnerProduct returns the sum of a[i] * b[i].
func InnerProduct[S ~[4]uint64](curve device.Curve, a, b []S) S {
	if curve == device.BN254 {
		return S((*bn254fr.Vector)(new(As[bn254fr.Element](a))).InnerProduct(As[bn254fr.Element](b)))
	}
	return S((*fr.Vector)(new(As[fr.Element](a))).InnerProduct(As[fr.Element](b)))
}

// G1Points returns the given multiples of BLS12-381's generator.
func G1Points(logs []fr.Element) []bls12381.G1Affine {
	_, _, generator, _ := bls12381.Generators()
	return bls12381.BatchScalarMultiplicationG1(&generator, logs)
}

// G2Points is G1Points for the second group.
func G2Points(logs []fr.Element) []bls12381.G2Affine {
	_, _, _, generator := bls12381.Generators()
	return bls12381.BatchScalarMultiplicationG2(&generator, logs)
}

// Points returns the given multiples of any group's generator, as the kernels read them.
func Points[S ~[4]uint64](group device.Group, logs []S) []byte {
	_, _, g1, g2 := bn254.Generators()
	switch group {
	case device.G1:
		return device.Bytes(G1Points(As[fr.Element](logs)))
	case device.G2:
		return device.Bytes(G2Points(As[fr.Element](logs)))
	case device.BN254G1:
		return device.Bytes(bn254.BatchScalarMultiplicationG1(&g1, As[bn254fr.Element](logs)))
	default:
		return device.Bytes(bn254.BatchScalarMultiplicationG2(&g2, As[bn254fr.Element](logs)))
	}
}

// BaseModulus returns a curve's p, and the size of an element of Fp.
func BaseModulus(curve device.Curve) (p *big.Int, bytes int) {
	bytes = curve.G1().AffineBytes() / 2
	if curve == device.BN254 {
		return bn254.ID.BaseField(), bytes
	}
	return bls12381.ID.BaseField(), bytes
}
