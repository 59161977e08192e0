package synth

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A Bit is a boolean variable, its negation, or a constant. The zero Bit is the
// constant false. Gates on constants, and negation, cost nothing.
type Bit struct {
	ref   r1cs.Ref // set only while compiling
	flags bitFlags
}

type bitFlags uint32

// A Bit's value is set XOR negated; the constant true is the negated zero Bit.
const (
	set      bitFlags = 1 << iota // the variable is one
	negated                       // the Bit is one minus the variable
	variable                      // there is a variable
	number                        // in a Term, the variable is a Num
)

// ConstantBit returns a constant.
func ConstantBit(value bool) Bit {
	if value {
		return Bit{flags: negated}
	}
	return Bit{}
}

// Not returns the negation of x.
func (x Bit) Not() Bit { return Bit{x.ref, x.flags ^ negated} }

// Value returns the value of x. While compiling, only that of a constant has meaning.
func (x Bit) Value() bool { return x.value() == 1 }

// Term returns x as a term, with the value zero or one.
func (x Bit) Term() Term { return x.Times(fr.One()) }

// Times returns the term c·x.
func (x Bit) Times(c fr.Element) Term { return Term{x, c} }

func (x Bit) value() uint32    { return uint32(x.flags^x.flags>>1) & 1 }
func (x Bit) isConstant() bool { return x.flags&variable == 0 }
func (x Bit) isNegated() bool  { return x.flags&negated != 0 }
func (x Bit) isFalse() bool    { return x.shape() == 0 }
func (x Bit) isTrue() bool     { return x.shape() == negated }

// shape returns what constraints depend on besides x's variable: whether x is constant,
// and whether it is negated.
func (x Bit) shape() bitFlags { return x.flags &^ set }

// plain returns x's variable, not negated.
func (x Bit) plain() Bit { return Bit{x.ref, x.flags &^ negated} }

// Bit allocates a private variable that is constrained to be zero or one.
func (b *Builder) Bit(value bool) Bit {
	x := b.newBit(ConstantBit(value).value())
	if b.rec != nil {
		b.rec.enforce(Sum{x.Not().Term()}, Sum{x.Term()}, nil)
	}
	return x
}

// newBit allocates a variable that the caller's constraint makes boolean.
func (b *Builder) newBit(value uint32) Bit {
	if b.rec != nil {
		return Bit{b.rec.newBit(), variable}
	}
	b.putBits(uint64(value), 1)
	return Bit{flags: variable | bitFlags(value)}
}

// And returns x AND y.
func (b *Builder) And(x, y Bit) Bit {
	switch {
	case x.isFalse() || y.isTrue():
		return x
	case y.isFalse() || x.isTrue():
		return y
	case x.isNegated() && !y.isNegated():
		x, y = y, x
	}
	result := b.newBit(x.value() & y.value())
	if b.rec != nil {
		b.rec.enforce(Sum{x.Term()}, Sum{y.Term()}, Sum{result.Term()})
	}
	return result
}

// Or returns x OR y.
func (b *Builder) Or(x, y Bit) Bit { return b.And(x.Not(), y.Not()).Not() }

// Xor returns x XOR y.
func (b *Builder) Xor(x, y Bit) Bit {
	negation := (x.flags ^ y.flags) & negated
	if x.isNegated() && !y.isNegated() {
		x, y = y, x
	}
	x, y = x.plain(), y.plain()
	var result Bit
	switch {
	case x.isConstant():
		result = y
	case y.isConstant():
		result = x
	default:
		result = b.newBit(x.value() ^ y.value())
		if b.rec != nil {
			b.rec.enforce(Sum{x.Term(), x.Term()}, Sum{y.Term()}, Sum{x.Term(), y.Term(), result.Term().Neg()})
		}
	}
	result.flags |= negation
	return result
}
