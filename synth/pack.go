package synth

import (
	"slices"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// capacity is the most bits that always fit in a field element.
const capacity = fr.Bits - 1

var powersOfTwo = sync.OnceValue(func() *[fr.Bits]fr.Element {
	powers := [fr.Bits]fr.Element{fr.One()}
	for i := 1; i < len(powers); i++ {
		powers[i].Double(&powers[i-1])
	}
	return &powers
})

// ToBits returns the 255 bits of x, lowest first. As in bellperson's to_bits_le, the
// constraints also admit the bits of x plus the modulus, where that fits.
func (b *Builder) ToBits(x Num) (bits [fr.Bits]Bit) {
	value := b.Value(x)
	b.newBits(bits[:], value.Bits())
	if b.rec != nil {
		b.rec.enforce(nil, nil, appendBinary(Sum{x.Term().Neg()}, bits[:], 0))
	}
	return bits
}

// Decompose returns the n lowest bits of x, lowest first, and constrains x to have
// no others. n is at most 255; at 255 the caveat of [Builder.ToBits] applies.
func (b *Builder) Decompose(x Num, n int) []Bit {
	if n < 0 || n > fr.Bits {
		failf("Decompose takes 0 to %d bits, not %d", fr.Bits, n)
	}
	bits, value := make([]Bit, n), b.Value(x)
	b.newBits(bits, value.Bits())
	b.assertPacked(bits, x)
	return bits
}

// Pack returns the number that has the given bits, lowest first, at most 254 of them.
func (b *Builder) Pack(bits []Bit) Num {
	if len(bits) > capacity {
		failf("Pack takes at most %d bits, not %d", capacity, len(bits))
	}
	x := b.Num(packedValue(bits))
	b.assertPacked(bits, x)
	return x
}

// PackInputs makes bits public, lowest first, in one input for each 254 of them.
func (b *Builder) PackInputs(bits []Bit) {
	for len(bits) > 0 {
		chunk := bits[:min(len(bits), capacity)]
		b.assertPacked(chunk, b.Input(packedValue(chunk)))
		bits = bits[len(chunk):]
	}
}

// newBits is Bit for each of the lowest len(bits) bits of a little-endian integer.
func (b *Builder) newBits(bits []Bit, limbs [4]uint64) {
	if b.rec != nil {
		for i := range bits {
			bits[i] = b.Bit(false)
		}
		return
	}
	for i := range bits {
		bits[i] = Bit{flags: variable | bitFlags(limbs[i/64]>>(i%64)&1)}
	}
	for i := 0; i < len(bits); i += 64 {
		n := min(len(bits)-i, 64)
		b.putBits(limbs[i/64]&(1<<n-1), n)
	}
}

func (b *Builder) assertPacked(bits []Bit, x Num) {
	if b.rec != nil {
		b.rec.enforce(appendBinary(nil, bits, 0), Sum{One()}, Sum{x.Term()})
	}
}

// appendBinary adds the number that has the given bits, times 2^shift, to sum.
func appendBinary(sum Sum, bits []Bit, shift int) Sum {
	powers := powersOfTwo()[shift:]
	sum = slices.Grow(sum, len(bits))
	for i, bit := range bits {
		sum = append(sum, bit.Times(powers[i]))
	}
	return sum
}

func packedValue(bits []Bit) fr.Element {
	var bytes [fr.Bytes]byte
	for i, bit := range bits {
		bytes[i/8] |= byte(bit.value() << (i % 8))
	}
	value, _ := fr.LittleEndian.Element(&bytes) // 254 bits are always in range
	return value
}
