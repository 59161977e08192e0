package synth

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A Num is a variable that holds a field element. The zero Num is not valid.
type Num struct {
	ref r1cs.Ref // while assigning, its index is into Witness.Wide
}

// Term returns x as a term.
func (x Num) Term() Term { return x.Times(fr.One()) }

// Times returns the term c·x.
func (x Num) Times(c fr.Element) Term { return Term{x.operand(), c} }

func (x Num) operand() Bit { return Bit{x.ref, variable | number} }

// Num allocates a private variable, with no constraint on it.
func (b *Builder) Num(value fr.Element) Num {
	if b.rec != nil {
		return Num{b.rec.newWide()}
	}
	slot := b.takeWide(1)
	b.wide[slot] = value
	return Num{r1cs.Wide | r1cs.Ref(slot)}
}

// Input allocates a public input.
func (b *Builder) Input(value fr.Element) Num {
	if b.rec != nil {
		return Num{b.rec.newInput()}
	}
	slot := b.at.Input
	if b.at.Input++; b.at.Input > b.end.Input {
		failMismatch()
	}
	b.wide[slot] = value
	return Num{r1cs.Input | r1cs.Ref(slot)}
}

// Inputize adds a public input that is constrained to equal x.
func (b *Builder) Inputize(x Num) { b.AssertEqual(b.Input(b.Value(x)), x) }

// Value returns the value of x, or zero while compiling.
func (b *Builder) Value(x Num) fr.Element {
	if b.rec != nil {
		return fr.Element{}
	}
	value := &b.wide[x.ref.Index()]
	if isPlaceholder(value) {
		b.runHashes()
	}
	return *value
}

// AssertEqual constrains x to equal y.
func (b *Builder) AssertEqual(x, y Num) {
	if b.rec != nil {
		b.rec.enforce(Sum{x.Term()}, Sum{One()}, Sum{y.Term()})
	}
}

// Add returns x+y, at the cost of a constraint. A [Sum] adds for nothing.
func (b *Builder) Add(x, y Num) Num { return b.Linear(Sum{x.Term(), y.Term()}) }

// Mul returns x·y.
func (b *Builder) Mul(x, y Num) Num {
	value, factor := b.Value(x), b.Value(y)
	product := b.Num(*value.Mul(&value, &factor))
	b.Enforce(Sum{x.Term()}, Sum{y.Term()}, Sum{product.Term()})
	return product
}

// Select returns a variable that equals x if condition is true, and otherwise y.
func (b *Builder) Select(condition Bit, x, y Num) Num {
	chosen := y
	if condition.Value() {
		chosen = x
	}
	result := b.copyOf(chosen)
	if b.rec != nil {
		b.rec.enforce(Sum{y.Term(), x.Term().Neg()}, Sum{condition.Term()}, Sum{y.Term(), result.Term().Neg()})
	}
	return result
}

// Lookup returns a variable that equals table[index]. The index has its lowest bit
// first, and the table has an entry for each of its values.
func (b *Builder) Lookup(index []Bit, table []Num) Num {
	if len(table) == 0 || len(table) != 1<<len(index) {
		failf("Lookup has %d index bits for %d entries", len(index), len(table))
	}
	rest := append(make([]Num, 0, 128), table...)
	for i := len(index) - 1; i >= 0; i-- {
		for j := range 1 << i {
			rest[j] = b.Select(index[i], rest[1<<i+j], rest[j])
		}
	}
	return rest[0]
}
