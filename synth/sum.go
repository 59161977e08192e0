package synth

import "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

// A Term is a coefficient times a [Num], a [Bit] or one. The zero Term is zero.
type Term struct {
	of          Bit // or a Num, with the number flag
	coefficient fr.Element
}

// A Sum is a linear combination. A variable may occur in it more than once, and an
// empty Sum is zero.
type Sum []Term

// One returns the constant term one.
func One() Term { return Constant(fr.One()) }

// Constant returns the constant term c.
func Constant(c fr.Element) Term { return ConstantBit(true).Times(c) }

// Neg returns -t.
func (t Term) Neg() Term {
	t.coefficient.Neg(&t.coefficient)
	return t
}

// Enforce adds the constraint x·y = z. It does not keep the sums, so literals cost
// no allocation.
func (b *Builder) Enforce(x, y, z Sum) {
	if b.rec != nil {
		b.rec.enforce(x, y, z)
	}
}

// Linear returns a new variable that is constrained to equal sum.
func (b *Builder) Linear(sum Sum) Num {
	var total fr.Element
	for i := 0; b.rec == nil && i < len(sum); i++ {
		switch term := sum[i]; {
		case term.of.flags&number != 0:
			value := b.Value(Num{term.of.ref})
			total.Add(&total, value.Mul(&value, &term.coefficient))
		case term.of.Value():
			total.Add(&total, &term.coefficient)
		}
	}
	result := b.Num(total)
	b.Enforce(sum, Sum{One()}, Sum{result.Term()})
	return result
}
