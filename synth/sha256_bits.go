package synth

import (
	"math/bits"
	"slices"
)

// A bitWord is a 32-bit word, lowest bit first.
type bitWord [32]Bit

func constantBitWord(value uint32) (w bitWord) {
	for i := range w {
		w[i] = ConstantBit(value>>i&1 == 1)
	}
	return w
}

// readBitWord reads the first 32 bits, which have the highest first.
func readBitWord(bits []Bit) bitWord {
	w := bitWord(bits)
	slices.Reverse(w[:])
	return w
}

func (w bitWord) write(bits []Bit) {
	slices.Reverse(w[:])
	copy(bits, w[:])
}

func (w bitWord) shiftRight(n int) (shifted bitWord) {
	copy(shifted[:], w[n:])
	return shifted
}

func (w bitWord) rotateRight(n int) bitWord {
	rotated := w.shiftRight(n)
	copy(rotated[32-n:], w[:n])
	return rotated
}

// compressBits is SHA-256's compression function, gate by gate. It defines the
// constraints; compressWords must assign the same variables in the same order.
func (b *Builder) compressBits(state *[shaStateBits]Bit, block []Bit) {
	adder := wordAdder{b: b}
	var w [64]bitWord
	for i := range 16 {
		w[i] = readBitWord(block[32*i:])
	}
	for i := 16; i < 64; i++ {
		x, y := w[i-15], w[i-2]
		s0 := b.xorBitWords(x.rotateRight(7), x.rotateRight(18), x.shiftRight(3))
		s1 := b.xorBitWords(y.rotateRight(17), y.rotateRight(19), y.shiftRight(10))
		w[i] = adder.add(w[i-16], s0, w[i-7], s1)
	}

	var initial [8]bitWord
	for i := range initial {
		initial[i] = readBitWord(state[32*i:])
	}
	// v is the working variables a to h. The next a and e are kept as lists of addends
	// until they are needed, so that the last pair is summed with the old state.
	v := initial
	var nextA, nextE []bitWord
	for i := range 64 {
		if i > 0 {
			v[4] = adder.add(nextE...)
		}
		s1 := b.xorBitWords(v[4].rotateRight(6), v[4].rotateRight(11), v[4].rotateRight(25))
		common := []bitWord{v[7], s1, b.chooseBitWords(v[4], v[5], v[6]), constantBitWord(shaKeys[i]), w[i]}
		if i > 0 {
			v[0] = adder.add(nextA...)
		}
		s0 := b.xorBitWords(v[0].rotateRight(2), v[0].rotateRight(13), v[0].rotateRight(22))
		nextA = append(append(nextA[:0], common...), s0, b.majorityBitWords(v[0], v[1], v[2]))
		nextE = append(append(nextE[:0], common...), v[3])
		copy(v[1:], v[:7])
	}
	for i := range initial {
		addends := []bitWord{v[i]}
		switch i {
		case 0:
			addends = nextA
		case 4:
			addends = nextE
		}
		adder.add(append(addends, initial[i])...).write(state[32*i:])
	}
	adder.flush()
}

func (b *Builder) xorBitWords(x, y, z bitWord) bitWord {
	for i := range x {
		x[i] = b.Xor(x[i], y[i])
	}
	for i := range x {
		x[i] = b.Xor(x[i], z[i])
	}
	return x
}

func (b *Builder) chooseBitWords(x, y, z bitWord) bitWord {
	for i := range x {
		x[i] = b.choose(x[i], y[i], z[i])
	}
	return x
}

func (b *Builder) majorityBitWords(x, y, z bitWord) bitWord {
	for i := range x {
		x[i] = b.majority(x[i], y[i], z[i])
	}
	return x
}

// choose returns y if x is true, and otherwise z. A true x alone is not folded, as
// bellperson does not fold it.
func (b *Builder) choose(x, y, z Bit) Bit {
	switch {
	case x.isFalse():
		return z
	case y.isFalse():
		return b.And(x.Not(), z)
	case z.isFalse():
		return b.And(x, y)
	case z.isTrue():
		return b.And(x, y.Not()).Not()
	case y.isTrue():
		return b.Or(x, z)
	}
	result := b.newBit(x.value()&y.value() | z.value()&^x.value())
	b.Enforce(Sum{y.Term(), z.Term().Neg()}, Sum{x.Term()}, Sum{result.Term(), z.Term().Neg()})
	return result
}

func (b *Builder) majority(x, y, z Bit) Bit {
	switch {
	case x.isFalse():
		return b.And(y, z)
	case y.isFalse():
		return b.And(x, z)
	case z.isFalse():
		return b.And(x, y)
	case z.isTrue():
		return b.Or(x, y)
	case y.isTrue():
		return b.Or(x, z)
	case x.isTrue():
		return b.Or(y, z)
	}
	result := b.newBit((x.value() + y.value() + z.value()) / 2)
	both := b.And(y, z).Term()
	b.Enforce(Sum{both, both, y.Term().Neg(), z.Term().Neg()}, Sum{x.Term()}, Sum{both, result.Term().Neg()})
	return result
}

// A wordAdder adds words, and checks several additions with one constraint by
// laying them side by side in a field element.
type wordAdder struct {
	b             *Builder
	addends, sums Sum
	used          int // bits of the field element
}

// sumBits returns the bits that the sum of n words may need.
func sumBits(n int) int { return 32 + bits.Len(uint(n-1)) }

func (a *wordAdder) add(addends ...bitWord) bitWord {
	var total uint64
	constant := true
	for _, addend := range addends {
		for i, bit := range addend {
			total += uint64(bit.value()) << i
			constant = constant && bit.isConstant()
		}
	}
	if constant {
		return constantBitWord(uint32(total))
	}
	sum := make([]Bit, sumBits(len(addends)))
	for i := range sum {
		sum[i] = a.b.Bit(total>>i&1 == 1)
	}
	if a.used+len(sum) >= capacity {
		a.flush()
	}
	for _, addend := range addends {
		a.addends = appendBinary(a.addends, addend[:], a.used)
	}
	a.sums = appendBinary(a.sums, sum, a.used)
	a.used += len(sum)
	return bitWord(sum)
}

func (a *wordAdder) flush() {
	if a.used > 0 {
		a.b.Enforce(a.addends, Sum{One()}, a.sums)
	}
	a.addends, a.sums, a.used = a.addends[:0], a.sums[:0], 0
}
