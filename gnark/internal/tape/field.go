package tape

import (
	"math"
	"math/big"
	"math/bits"
	"sync"

	"github.com/consensys/gnark-crypto/ecc"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
)

// An Element is gnark-crypto's fr.Element on either curve: reduced, and in Montgomery form.
type Element = [4]uint64

// A natural is an integer below 2^256, with its low word first.
type natural = [4]uint64

// notSmall stands in the place of an int64 for a value that is known only as an Element.
const notSmall = math.MinInt64

// magnitude is v, or -v - 1 if v is negative. That of notSmall has 63 bits.
func magnitude(v int64) uint64 { return uint64(v ^ v>>63) }

// A field is the scalar field of a curve. Both have four words and a spare bit, so a branch picks
// gnark-crypto's assembly. Generic code would call it through a dictionary, and its arguments would escape.
type field struct {
	isBN254  bool
	modulus  *big.Int
	q        natural
	rSquared Element

	integers, inverses [1024]Element
	halves             [maxLimbBits + 1]Element // 2^-i
}

var fields = map[ecc.ID]func() *field{
	ecc.BLS12_381: sync.OnceValue(func() *field { return newField(ecc.BLS12_381) }),
	ecc.BN254:     sync.OnceValue(func() *field { return newField(ecc.BN254) }),
}

func newField(curve ecc.ID) *field {
	f := &field{isBN254: curve == ecc.BN254, modulus: curve.ScalarField()}
	f.q = naturalOf(f.modulus)
	f.rSquared = naturalOf(new(big.Int).Exp(big.NewInt(2), big.NewInt(512), f.modulus))
	for i := range f.integers {
		f.fromNatural(&f.integers[i], natural{uint64(i)})
		f.invert(&f.inverses[i], &f.integers[i])
	}
	f.halves[0] = f.integers[1]
	for i := 1; i < len(f.halves); i++ {
		f.mul(&f.halves[i], &f.halves[i-1], &f.inverses[2])
	}
	return f
}

// In these operations, arguments may alias.

func (f *field) mul(z, x, y *Element) {
	if f.isBN254 {
		(*bn254fr.Element)(z).Mul((*bn254fr.Element)(x), (*bn254fr.Element)(y))
	} else {
		(*blsfr.Element)(z).Mul((*blsfr.Element)(x), (*blsfr.Element)(y))
	}
}

// invert takes zero to zero.
func (f *field) invert(z, x *Element) {
	if f.isBN254 {
		(*bn254fr.Element)(z).Inverse((*bn254fr.Element)(x))
	} else {
		(*blsfr.Element)(z).Inverse((*blsfr.Element)(x))
	}
}

// toNatural returns the least residue.
func (f *field) toNatural(x *Element) natural {
	if f.isBN254 {
		return (*bn254fr.Element)(x).Bits()
	}
	return (*blsfr.Element)(x).Bits()
}

// add has no branch, which random values would mispredict half of the time.
func (f *field) add(z, x, y *Element) {
	s0, carry := bits.Add64(x[0], y[0], 0)
	s1, carry := bits.Add64(x[1], y[1], carry)
	s2, carry := bits.Add64(x[2], y[2], carry)
	s3, _ := bits.Add64(x[3], y[3], carry)
	d0, borrow := bits.Sub64(s0, f.q[0], 0)
	d1, borrow := bits.Sub64(s1, f.q[1], borrow)
	d2, borrow := bits.Sub64(s2, f.q[2], borrow)
	d3, borrow := bits.Sub64(s3, f.q[3], borrow)
	keep := -borrow
	z[0], z[1], z[2], z[3] = d0^(d0^s0)&keep, d1^(d1^s1)&keep, d2^(d2^s2)&keep, d3^(d3^s3)&keep
}

func (f *field) sub(z, x, y *Element) {
	d0, borrow := bits.Sub64(x[0], y[0], 0)
	d1, borrow := bits.Sub64(x[1], y[1], borrow)
	d2, borrow := bits.Sub64(x[2], y[2], borrow)
	d3, borrow := bits.Sub64(x[3], y[3], borrow)
	q0, q1, q2, q3 := f.q[0]&-borrow, f.q[1]&-borrow, f.q[2]&-borrow, f.q[3]&-borrow
	d0, carry := bits.Add64(d0, q0, 0)
	d1, carry = bits.Add64(d1, q1, carry)
	d2, carry = bits.Add64(d2, q2, carry)
	d3, _ = bits.Add64(d3, q3, carry)
	z[0], z[1], z[2], z[3] = d0, d1, d2, d3
}

func (f *field) negate(z, x *Element) { f.sub(z, &f.integers[0], x) }

func isZero(x *Element) bool { return x[0]|x[1]|x[2]|x[3] == 0 }

// fromNatural needs n below the modulus.
func (f *field) fromNatural(z *Element, n natural) { f.mul(z, &n, &f.rSquared) }

func (f *field) fromInt(z *Element, v int64) {
	size := uint64(max(v, -v))
	if size < uint64(len(f.integers)) {
		*z = f.integers[size]
	} else {
		f.fromNatural(z, natural{size})
	}
	if v < 0 {
		f.negate(z, z)
	}
}

// toInt returns the residue that lies within 2^63 of zero, or notSmall.
func (f *field) toInt(x *Element) int64 {
	n := f.toNatural(x)
	if isInt(n) {
		return int64(n[0])
	}
	if f.sub(&n, &f.integers[0], &n); isInt(n) {
		return -int64(n[0])
	}
	return notSmall
}

func isInt(n natural) bool { return n[0]>>63|n[1]|n[2]|n[3] == 0 }

// naturalOf returns |x|, which must be below 2^256.
func naturalOf(x *big.Int) (n natural) {
	for i, word := range x.Bits() {
		n[i] = uint64(word)
	}
	return n
}

// bitRange returns count bits of a number, from the first on. Those beyond its words are zero.
func bitRange[W ~uint | ~uint64](words []W, first, count uint) (n natural) {
	for i, shift := uint(0), first%64; i < 4 && 64*i < count; i++ {
		if at := first/64 + i; at+1 < uint(len(words)) {
			n[i] = uint64(words[at])>>shift | uint64(words[at+1])<<(64-shift)
		} else if at < uint(len(words)) {
			n[i] = uint64(words[at]) >> shift
		}
		n[i] &= 1<<min(64, count-64*i) - 1
	}
	return n
}
