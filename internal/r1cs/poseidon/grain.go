package poseidon

import "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

// A grain is the 80-bit shift register from which the paper draws round constants.
type grain struct {
	bits   [80]byte
	oldest int
}

// roundConstants returns the constants that the plain form adds before each round.
func roundConstants(width, partialRounds int) [][]fr.Element {
	g := newGrain(width, partialRounds)
	constants := make([][]fr.Element, FullRounds+partialRounds)
	for r := range constants {
		for range width {
			constants[r] = append(constants[r], g.element())
		}
	}
	return constants
}

func newGrain(width, partialRounds int) *grain {
	const primeField, quinticBox = 1, 1
	g := new(grain)
	seed := g.bits[:0]
	for _, field := range []struct{ value, bits int }{
		{primeField, 2}, {quinticBox, 4}, {fr.Bits, 12}, {width, 12},
		{FullRounds, 10}, {partialRounds, 10}, {1<<30 - 1, 30},
	} {
		for i := field.bits - 1; i >= 0; i-- {
			seed = append(seed, byte(field.value>>i&1))
		}
	}
	for range 2 * len(seed) {
		g.step()
	}
	return g
}

func (g *grain) step() byte {
	var bit byte
	for _, tap := range [...]int{0, 13, 23, 38, 51, 62} {
		bit ^= g.bits[(g.oldest+tap)%len(g.bits)]
	}
	g.bits[g.oldest] = bit
	g.oldest = (g.oldest + 1) % len(g.bits)
	return bit
}

// bit returns the second bit of the next pair that starts with a one.
func (g *grain) bit() byte {
	for {
		if keep, bit := g.step(), g.step(); keep == 1 {
			return bit
		}
	}
}

// element draws 255 bits, the highest first, until they are below the modulus.
func (g *grain) element() fr.Element {
	for {
		var candidate [fr.Bytes]byte
		for i := fr.Bits - 1; i >= 0; i-- {
			candidate[i/8] |= g.bit() << (i % 8)
		}
		if e, err := fr.LittleEndian.Element(&candidate); err == nil {
			return e
		}
	}
}
