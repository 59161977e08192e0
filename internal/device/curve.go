package device

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
)

// A Curve is one for which the kernels are compiled. The zero value is Filecoin's.
type Curve int

// The curves, numbered as in kiln_cuda.h.
const (
	BLS12381 Curve = iota
	BN254
)

// Curves lists them all.
var Curves = []Curve{BLS12381, BN254}

var curveConstants = [...]struct {
	name            string
	modulus         func() *big.Int
	scalarBits      int
	generator       int64 // of the nonzero scalars
	twoAdicity      int
	coordinateBytes int
	c1, c2          string // the LatticeParams of cuda/src/constants
}{
	BLS12381: {"BLS12-381", fr.Modulus, fr.Bits, 7, 32, fp.Bytes, "ac45a4010001a4020000000100000000", "1"},
	BN254:    {"BN254", bn254fr.Modulus, bn254fr.Bits, 5, 28, bn254fp.Bytes, "6f4d8248eeb859fd0be4e1541221250b", "89d3256894d213e3"},
}

func (c Curve) String() string { return curveConstants[c].name }

// CurveOf returns the curve that gnark-crypto names so. Any other gives BLS12381, whose ID differs.
func CurveOf(id ecc.ID) Curve {
	if id == ecc.BN254 {
		return BN254
	}
	return BLS12381
}

// ID returns gnark-crypto's name for the curve.
func (c Curve) ID() ecc.ID { return [...]ecc.ID{BLS12381: ecc.BLS12_381, BN254: ecc.BN254}[c] }

// Group returns G2 or G1.
func (c Curve) Group(isG2 bool) Group {
	if isG2 {
		return c.G2()
	}
	return c.G1()
}

// G1 returns the curve's first group.
func (c Curve) G1() Group { return Group(2 * c) }

// G2 returns the curve's second group.
func (c Curve) G2() Group { return Group(2*c + 1) }

// Order returns r, the order of both groups.
func (c Curve) Order() *big.Int { return curveConstants[c].modulus() }

// ScalarBits returns the length of r. Signed windows cover as many bits.
func (c Curve) ScalarBits() int { return curveConstants[c].scalarBits }

// CubeRoot returns w, the cube root of unity in Fr by which the curve's endomorphism multiplies points.
func (c Curve) CubeRoot() *big.Int {
	c1, c2 := c.lattice()
	r := c.Order()
	return c1.Sub(c1, c2).Mul(c1, c2.ModInverse(c2, r)).Mod(c1, r)
}

// lattice returns the c1 + c2 w whose norm is r. Every scalar is some a + bw of size at most c1.
func (c Curve) lattice() (c1, c2 *big.Int) {
	c1, _ = new(big.Int).SetString(curveConstants[c].c1, 16)
	c2, _ = new(big.Int).SetString(curveConstants[c].c2, 16)
	return c1, c2
}

// MaxLogTransform bounds the curve's transforms. One of size n needs a root of unity of order 2n.
func (c Curve) MaxLogTransform() int { return min(MaxLogSize, curveConstants[c].twoAdicity-1) }

// A Scalar is an element of either curve's Fr in Montgomery form. Each curve's fr.Element can be
// assigned to it and from it.
type Scalar = [4]uint64

// ScalarBytes is the size of a Scalar.
const ScalarBytes = 32

// Scalar returns x modulo r.
func (c Curve) Scalar(x *big.Int) Scalar {
	if c == BN254 {
		return *new(bn254fr.Element).SetBigInt(x)
	}
	return *new(fr.Element).SetBigInt(x)
}

// Integer undoes Scalar.
func (c Curve) Integer(s Scalar) *big.Int {
	if c == BN254 {
		return (*bn254fr.Element)(&s).BigInt(new(big.Int))
	}
	return (*fr.Element)(&s).BigInt(new(big.Int))
}

// One returns the scalar 1.
func (c Curve) One() Scalar { return c.Scalar(big.NewInt(1)) }

// Inverse returns 1/s, for an s that is not zero.
func (c Curve) Inverse(s Scalar) Scalar {
	return c.Scalar(new(big.Int).ModInverse(c.Integer(s), c.Order()))
}

// RootOfUnity returns g^((r-1)/2^logOrder), the root that gnark-crypto's domains have. g is 7 on
// BLS12-381, and 5 on BN254. logOrder is at most MaxLogTransform + 1.
func (c Curve) RootOfUnity(logOrder int) Scalar {
	r, g := c.Order(), big.NewInt(curveConstants[c].generator)
	exponent := new(big.Int).Sub(r, big.NewInt(1))
	return c.Scalar(g.Exp(g, exponent.Rsh(exponent, uint(logOrder)), r))
}

// A Group is G1 or G2 of some curve.
type Group int

// The groups. G1 and G2 are those of BLS12381.
const (
	G1 Group = iota
	G2
	BN254G1
	BN254G2
)

// Curve returns the group's curve.
func (g Group) Curve() Curve { return Curve(g / 2) }

// Degree returns that of the coordinates' field over Fp: 1 in a G1, and 2 in a G2.
func (g Group) Degree() int { return int(g%2) + 1 }

func (g Group) String() string { return g.Curve().String() + [...]string{" G1", " G2"}[g%2] }

// AffineBytes returns the size of a point, in memory and in a key file alike.
func (g Group) AffineBytes() int { return 2 * g.Degree() * curveConstants[g.Curve()].coordinateBytes }

// SumBytes returns the size of an XYZZ point.
func (g Group) SumBytes() int { return 2 * g.AffineBytes() }
