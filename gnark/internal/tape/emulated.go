package tape

import (
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"
	"slices"
)

// gnark's emulated fields prove f(x) = r + k·p over the integers, where each number is a vector of limbs.
// A hint gives k, r and the carries between the limbs. Only k and r need long integers. Each carry is an
// exact quotient by the limbs' base, so it can be computed in the native field.

const maxLimbBits = 128

// A relation is the constant part of such a hint's inputs. The operands of its instruction are the limbs
// of p, and those of each variable.
type relation struct {
	limbBits  uint
	monomials []monomial
	// The numbers of limbs.
	lengths                      []int // of p, and then of each variable
	quotient, remainder, carries int
	// signed says that the last output tells whether k is negative.
	signed bool
}

type monomial struct {
	coefficient Element
	integer     *big.Int // the same, with the monomial's sign
	factors     []int    // places in lengths, each as often as its power
}

// An inputReader takes a hint's inputs apart.
type inputReader struct {
	*compiler
	inputs, operands []expression
	signature        []byte // of the constants that were read
	failed           bool
}

func (r *inputReader) element() (value Element) {
	ok := len(r.inputs) > 0
	if ok {
		value, ok = r.constant(r.inputs[0])
		r.inputs = r.inputs[1:]
	}
	r.failed = r.failed || !ok
	for _, word := range value {
		r.signature = binary.LittleEndian.AppendUint64(r.signature, word)
	}
	return value
}

func (r *inputReader) count() int {
	value := r.element()
	if n := r.toInt(&value); n >= 0 && n <= maxTerms {
		return int(n)
	}
	r.failed = true
	return 0
}

// limbs takes the next inputs as operands.
func (r *inputReader) limbs(id *relation, count int) {
	if count > len(r.inputs) {
		r.failed = true
		return
	}
	id.lengths, r.operands, r.inputs = append(id.lengths, count), append(r.operands, r.inputs[:count]...), r.inputs[count:]
}

// parseProduct reads the bits of a limb, the lengths of p, a and k, and then p, a and b.
func parseProduct(r *inputReader, outs int) relation {
	limbBits, modulus, first, quotient := r.count(), r.count(), r.count(), r.count()
	id := relation{limbBits: uint(limbBits), quotient: quotient, remainder: modulus, carries: outs - quotient - modulus}
	id.monomials = []monomial{{r.integers[1], big.NewInt(1), []int{1, 2}}}
	r.limbs(&id, modulus)
	r.limbs(&id, first)
	r.limbs(&id, len(r.inputs))
	return id
}

// parsePolynomial reads the bits of a limb, the length of p, the numbers of monomials and variables, and the
// lengths of k, r and the carries. The monomials' signs, powers and coefficients follow, then p, and then
// each variable after its length. gnark 0.15 omits the length of r, which is that of p.
func parsePolynomial(r *inputReader, hasRemainderLength bool) relation {
	limbBits, modulus, monomials, variables := r.count(), r.count(), r.count(), r.count()
	id := relation{limbBits: uint(limbBits), monomials: make([]monomial, monomials), quotient: r.count(), remainder: modulus, signed: true}
	if hasRemainderLength {
		id.remainder = r.count()
	}
	id.carries = r.count()
	negative := make([]bool, monomials)
	for i := range negative {
		negative[i] = r.count() != 0
	}
	for i := range id.monomials {
		for variable := 1; variable <= variables && !r.failed; variable++ {
			id.monomials[i].factors = append(id.monomials[i].factors, slices.Repeat([]int{variable}, r.count())...)
		}
	}
	for i := range id.monomials {
		m := &id.monomials[i]
		m.coefficient, m.integer = r.element(), new(big.Int)
		if compose(m.integer, []natural{r.toNatural(&m.coefficient)}, 0); negative[i] {
			r.negate(&m.coefficient, &m.coefficient)
			m.integer.Neg(m.integer)
		}
	}
	r.limbs(&id, modulus)
	for range variables {
		r.limbs(&id, r.count())
	}
	return id
}

func (id *relation) outputs() int {
	if id.signed {
		return id.quotient + id.remainder + id.carries + 1
	}
	return id.quotient + id.remainder + id.carries
}

func (c *compiler) emulated(call hintCall, parse func(*inputReader) relation) bool {
	r := &inputReader{compiler: c, inputs: call.inputs}
	id := parse(r)
	if r.failed || len(r.inputs) > 0 || id.limbBits == 0 || id.limbBits > maxLimbBits || id.carries < 0 || id.outputs() != call.outs {
		return false
	}
	signature := string(binary.AppendUvarint(binary.AppendUvarint(r.signature, uint64(len(call.inputs))), uint64(call.outs)))
	number, ok := c.relationNumbers[signature]
	if !ok {
		number = len(c.relations)
		c.relationNumbers[signature], c.relations = number, append(c.relations, id)
	}
	limbs := int64(id.lengths[0])
	c.emitCall(instruction{op: opEmulated, argument: number, cost: 800 + 30*limbs*limbs*int64(1+len(id.monomials))}, call, r.operands...)
	return true
}

// emulatedScratch has a number's limbs as elements and the number itself, for p and each variable.
type emulatedScratch struct {
	limbs    [][]Element
	numbers  []big.Int
	naturals []natural

	k, r, total, product, spare big.Int
	columns, terms, spareTerms  []Element
}

var errDoesNotFit = errors.New("an emulated quotient or remainder does not fit its limbs")

// emulated runs an opEmulated.
func (w *worker) emulated(code []uint32, id *relation, out uint32) ([]uint32, error) {
	s := &w.emulatedScratch
	if len(s.limbs) < len(id.lengths) {
		s.limbs, s.numbers = make([][]Element, len(id.lengths)), make([]big.Int, len(id.lengths))
	}
	for i, length := range id.lengths {
		s.limbs[i], s.naturals = s.limbs[i][:0], s.naturals[:0]
		for range length {
			var x value
			x, code = w.operand(code, &w.x)
			s.limbs[i], s.naturals = append(s.limbs[i], *w.element(x, &w.x)), append(s.naturals, w.natural(x, &w.x))
		}
		compose(&s.numbers[i], s.naturals, id.limbBits)
	}
	if !s.divide(id) {
		return nil, errDoesNotFit
	}
	quotient := w.setLimbs(out, id.quotient, &s.k, id.limbBits)
	remainder := w.setLimbs(out+uint32(id.quotient), id.remainder, &s.r, id.limbBits)
	w.setCarries(out+uint32(id.quotient+id.remainder), id, quotient, remainder)
	if id.signed {
		w.setInt(out+uint32(id.outputs()-1), int64(max(0, -s.k.Sign())))
	}
	return code, nil
}

// divide finds k and the least r, and reports whether they fit.
func (s *emulatedScratch) divide(id *relation) bool {
	s.total.SetUint64(0)
	for _, m := range id.monomials {
		product, spare := s.product.Set(m.integer), &s.spare
		for _, factor := range m.factors {
			product, spare = spare.Mul(product, &s.numbers[factor]), product
		}
		s.total.Add(&s.total, product)
	}
	if modulus := &s.numbers[0]; modulus.Sign() != 0 {
		s.k.DivMod(&s.total, modulus, &s.r)
	} else if s.k.SetUint64(0); s.r.Set(&s.total).Sign() != 0 {
		return false
	}
	return s.k.BitLen() <= id.quotient*int(id.limbBits) && s.r.BitLen() <= id.remainder*int(id.limbBits)
}

// setLimbs gives wires the limbs of |x|, and returns those wires.
func (w *worker) setLimbs(out uint32, count int, x *big.Int, limbBits uint) []Element {
	for i := range uint(count) {
		w.setNatural(out+uint32(i), bitRange(x.Bits(), i*limbBits, limbBits))
	}
	return w.wireValues[out:][:count]
}

// setCarries sums the columns of f(x) - r - k·p.
func (w *worker) setCarries(out uint32, id *relation, quotient, remainder []Element) {
	s := &w.emulatedScratch
	s.columns = zeros(s.columns, id.carries)
	for _, m := range id.monomials {
		factors := m.factors
		if s.terms = append(s.terms[:0], m.coefficient); len(factors) > 0 && m.coefficient == w.integers[1] {
			s.terms, factors = append(s.terms[:0], s.limbs[factors[0]]...), factors[1:]
		}
		for _, factor := range factors {
			s.terms, s.spareTerms = w.convolve(s.spareTerms, s.terms, s.limbs[factor]), s.terms
		}
		w.accumulate(s.columns, s.terms, false)
	}
	w.accumulate(s.columns, remainder, true)
	s.terms = w.convolve(s.terms, quotient, s.limbs[0])
	w.accumulate(s.columns, s.terms, s.k.Sign() >= 0)
	carry := &w.integers[0]
	for i := range s.columns {
		w.add(&s.columns[i], &s.columns[i], carry)
		carry = w.at(out + uint32(i))
		w.mul(carry, &s.columns[i], &w.halves[id.limbBits])
		w.updateSmall(out+uint32(i), carry)
	}
}

// compose sums limbs at their places. They may be wider than limbBits.
func compose(z *big.Int, limbs []natural, limbBits uint) {
	words := zeros(z.Bits(), len(limbs)*int(limbBits)/64+6)
	for i, limb := range limbs {
		at := uint(i) * limbBits
		var below, carry uint64
		// The sum so far is below 2^(at + 257), so nothing is carried out of these words.
		for j, word := range [6]uint64{limb[0], limb[1], limb[2], limb[3]} {
			place := &words[at/64+uint(j)]
			var sum uint64
			sum, carry = bits.Add64(uint64(*place), word<<(at%64)|below>>(64-at%64), carry)
			*place, below = big.Word(sum), word
		}
	}
	z.SetBits(words)
}

// zeros returns n of them, in the memory of spare if that has room.
func zeros[T any](spare []T, n int) []T {
	spare = slices.Grow(spare[:0], n)[:n]
	clear(spare)
	return spare
}

// convolve returns the product of two polynomials, in the memory of spare.
func (f *field) convolve(spare, x, y []Element) []Element {
	z := zeros(spare, max(0, len(x)+len(y)-1))
	var product Element
	for i := range x {
		for j := 0; j < len(y) && !isZero(&x[i]); j++ {
			f.mul(&product, &x[i], &y[j])
			f.add(&z[i+j], &z[i+j], &product)
		}
	}
	return z
}

func (f *field) accumulate(sums, terms []Element, subtract bool) {
	for i := range min(len(sums), len(terms)) {
		if subtract {
			f.sub(&sums[i], &sums[i], &terms[i])
		} else {
			f.add(&sums[i], &sums[i], &terms[i])
		}
	}
}
