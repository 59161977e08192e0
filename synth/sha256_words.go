package synth

import "math/bits"

// A word is a bitWord while assigning, with one mask for each flag of its bits.
type word struct{ set, negated, variable uint32 }

const allBits = 1<<32 - 1

func constantWord(value uint32) word { return word{negated: value} }
func variableWord(value uint32) word { return word{set: value, variable: allBits} }

func (w word) value() uint32 { return w.set ^ w.negated }

// isPlain reports whether every bit is a variable and none is negated, as in a sum.
func (w word) isPlain() bool { return w.variable == allBits && w.negated == 0 }

func (w word) shiftRight(n int) word { return word{w.set >> n, w.negated >> n, w.variable >> n} }

func (w word) rotateRight(n int) word {
	return word{bits.RotateLeft32(w.set, -n), bits.RotateLeft32(w.negated, -n), bits.RotateLeft32(w.variable, -n)}
}

// readWord reads the first 32 bits, which have the highest first.
func readWord(bits []Bit) (w word) {
	for _, bit := range bits[:32] {
		flags := uint32(bit.flags)
		w = word{w.set<<1 | flags&1, w.negated<<1 | flags>>1&1, w.variable<<1 | flags>>2&1}
	}
	return w
}

func (w word) bitWord() (bits bitWord) {
	for i := range bits {
		bits[i].flags = bitFlags(w.set>>i&1)*set | bitFlags(w.negated>>i&1)*negated | bitFlags(w.variable>>i&1)*variable
	}
	return bits
}

func (w bitWord) word() word {
	var highestFirst [32]Bit
	w.write(highestFirst[:])
	return readWord(highestFirst[:])
}

// fillCompressions assigns the variables of a compression for each block.
func (b *Builder) fillCompressions(state *[shaStateBits]Bit, message []Bit) {
	var words [8]word
	for i := range words {
		words[i] = readWord(state[32*i:])
	}
	for ; len(message) > 0; message = message[shaBlockBits:] {
		b.stopIfCancelled()
		b.compressWords(&words, message)
	}
	for i, w := range words {
		w.bitWord().write(state[32*i:])
	}
}

// compressWords is compressBits on machine words, and without the constraints.
func (b *Builder) compressWords(state *[8]word, block []Bit) {
	var w [64]word
	for i := range 16 {
		w[i] = readWord(block[32*i:])
	}
	for i := 16; i < 64; i++ {
		s0 := b.smallSigma(w[i-15], 7, 18, 3)
		s1 := b.smallSigma(w[i-2], 17, 19, 10)
		w[i] = b.finishSum(wordSum{}.plus(w[i-16]).plus(s0).plus(w[i-7]).plus(s1))
	}

	v := *state
	var nextA, nextE wordSum
	for i := range 64 {
		if i > 0 {
			v[4] = b.finishSum(nextE)
		}
		s1 := b.bigSigma(v[4], 6, 11, 25)
		common := wordSum{}.plus(v[7]).plus(s1).plus(b.chooseWords(v[4], v[5], v[6])).plus(constantWord(shaKeys[i])).plus(w[i])
		if i > 0 {
			v[0] = b.finishSum(nextA)
		}
		s0 := b.bigSigma(v[0], 2, 13, 22)
		nextA = common.plus(s0).plus(b.majorityWords(v[0], v[1], v[2]))
		nextE = common.plus(v[3])
		copy(v[1:], v[:7])
	}
	for i := range state {
		sum := wordSum{}.plus(v[i])
		switch i {
		case 0:
			sum = nextA
		case 4:
			sum = nextE
		}
		state[i] = b.finishSum(sum.plus(state[i]))
	}
}

// smallSigma is the XOR of two rotations of x and a shift.
func (b *Builder) smallSigma(x word, first, second, shift int) word {
	if !x.isPlain() {
		return b.xorWords(b.xorWords(x.rotateRight(first), x.rotateRight(second)), x.shiftRight(shift))
	}
	partial := bits.RotateLeft32(x.set, -first) ^ bits.RotateLeft32(x.set, -second)
	value := partial ^ x.set>>shift
	b.putBits(uint64(partial)|uint64(value&(allBits>>shift))<<32, 64-shift)
	return variableWord(value)
}

// bigSigma is the XOR of three rotations of x.
func (b *Builder) bigSigma(x word, first, second, third int) word {
	if !x.isPlain() {
		return b.xorWords(b.xorWords(x.rotateRight(first), x.rotateRight(second)), x.rotateRight(third))
	}
	partial := bits.RotateLeft32(x.set, -first) ^ bits.RotateLeft32(x.set, -second)
	value := partial ^ bits.RotateLeft32(x.set, -third)
	b.putBits(uint64(partial)|uint64(value)<<32, 64)
	return variableWord(value)
}

func (b *Builder) xorWords(x, y word) word {
	result := word{x.set ^ y.set, x.negated ^ y.negated, x.variable | y.variable}
	// Only the bits at which both are variables need a new one. They come in few runs.
	for gates := x.variable & y.variable; gates != 0; {
		first := bits.TrailingZeros32(gates)
		n := bits.TrailingZeros32(^(gates >> first))
		run := uint32(1<<n - 1)
		b.putBits(uint64(result.set>>first&run), n)
		gates &^= run << first
	}
	return result
}

// chooseWords and majorityWords meet constants only in the first rounds of a hash, and
// then fall back to the bit-by-bit gates.
func (b *Builder) chooseWords(x, y, z word) word {
	if x.variable&y.variable&z.variable != allBits {
		return b.chooseBitWords(x.bitWord(), y.bitWord(), z.bitWord()).word()
	}
	value := x.value()&y.value() | z.value()&^x.value()
	b.putBits(uint64(value), 32)
	return variableWord(value)
}

func (b *Builder) majorityWords(x, y, z word) word {
	if x.variable&y.variable&z.variable != allBits {
		return b.majorityBitWords(x.bitWord(), y.bitWord(), z.bitWord()).word()
	}
	both := y.value() & z.value()
	value := both | x.value()&(y.value()|z.value())
	b.putBits(spread(value)|spread(both)<<1, 64)
	return variableWord(value)
}

// spread moves bit i of v to bit 2i.
func spread(v uint32) uint64 {
	x := uint64(v)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	x = (x | x<<2) & 0x3333333333333333
	return (x | x<<1) & 0x5555555555555555
}

// A wordSum is an addition whose result has not been allocated yet.
type wordSum struct {
	total    uint64
	addends  int
	variable uint32 // zero if every addend is constant
}

func (s wordSum) plus(w word) wordSum {
	return wordSum{s.total + uint64(w.value()), s.addends + 1, s.variable | w.variable}
}

func (b *Builder) finishSum(s wordSum) word {
	if s.variable == 0 {
		return constantWord(uint32(s.total))
	}
	b.putBits(s.total, sumBits(s.addends))
	return variableWord(uint32(s.total))
}
