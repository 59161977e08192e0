package tape

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/consensys/gnark/constraint"
)

// An expression is a sum of coefficients times slots. Most are views of the system's calldata, so
// none is ever changed.
type (
	term       = constraint.Term
	expression = []term
)

var one = expression{{CID: constraint.CoeffIdOne}}

func valueOf(slot uint32) expression { return expression{{CID: constraint.CoeffIdOne, VID: slot}} }

// slotOf gives a constant the wire that is always one.
func slotOf(t term) uint32 {
	if t.IsConstant() {
		return 0
	}
	return t.VID
}

// takeTerms views the start of calldata as count terms.
func takeTerms(calldata []uint32, count uint32) (x expression, rest []uint32) {
	words := calldata[:2*int(count)]
	return unsafe.Slice((*term)(unsafe.Pointer(unsafe.SliceData(words))), count), calldata[len(words):]
}

// takeExpressions reads count expressions, each of which follows its length.
func takeExpressions(calldata []uint32, count int) (xs []expression, rest []uint32) {
	xs = make([]expression, count)
	for i := range xs {
		xs[i], calldata = takeTerms(calldata[1:], calldata[0])
	}
	return xs, calldata
}

func (c *compiler) addCoefficient(value Element) uint32 {
	c.coefficients, c.shortCoefficients = append(c.coefficients, value), append(c.shortCoefficients, c.toInt(&value))
	return uint32(len(c.coefficients) - 1)
}

// coefficient returns the index of a value that the compiler has computed.
func (c *compiler) coefficient(value Element) uint32 {
	id, ok := c.computed[value]
	if !ok {
		id = c.addCoefficient(value)
		c.computed[value] = id
	}
	return id
}

// scaled returns x times a factor.
func (c *compiler) scaled(x expression, factor Element) expression {
	if factor == c.integers[1] {
		return x
	}
	x = slices.Clone(x)
	for i := range x {
		var product Element
		c.mul(&product, &factor, &c.coefficients[x[i].CID])
		x[i].CID = c.coefficient(product)
	}
	return x
}

// reciprocal returns the inverse of a coefficient.
func (c *compiler) reciprocal(id uint32) Element {
	value := c.coefficients[id]
	if id != constraint.CoeffIdOne && id != constraint.CoeffIdMinusOne {
		c.invert(&value, &value)
	}
	return value
}

// constant returns the value of an expression that reads no wire.
func (c *compiler) constant(x expression) (sum Element, ok bool) {
	for _, t := range x {
		if slotOf(t) != 0 && t.CID != constraint.CoeffIdZero {
			return sum, false
		}
		c.add(&sum, &sum, &c.coefficients[t.CID])
	}
	return sum, true
}

// count returns the value of a constant from 0 to 2^62, and otherwise -1.
func (c *compiler) count(x expression) int {
	if value, ok := c.constant(x); ok {
		if v := c.toInt(&value); v >= 0 && v <= 1<<62 {
			return int(v)
		}
	}
	return -1
}

// bounded returns x with at most maxTerms terms, by moving the rest into temporaries.
func (c *compiler) bounded(x expression) expression {
	for len(x) > maxTerms {
		var parts expression
		for part := range slices.Chunk(x, maxTerms) {
			parts = append(parts, valueOf(c.temporary(part))...)
		}
		x = parts
	}
	return x
}

// encode appends a bounded expression to the code, and returns an estimate of its time.
func (c *compiler) encode(x expression) (nanoseconds int64) {
	if len(x) == 1 && x[0].CID == constraint.CoeffIdOne {
		c.draft = append(c.draft, slotOf(x[0]))
		return 2
	}
	const tooLarge = 1 << 62
	header, weight := len(c.draft), uint64(0)
	c.draft = append(c.draft, isSum|uint32(len(x)))
	for _, t := range x {
		c.draft = append(c.draft, t.CID, slotOf(t))
		short := c.shortCoefficients[t.CID]
		weight = min(tooLarge, weight+magnitude(short)+1)
		if nanoseconds += 3; short == notSmall && slotOf(t) != 0 {
			nanoseconds += 15
		}
	}
	if weight < tooLarge {
		c.draft[header] |= isShortSum | uint32(62-bits.Len64(weight))<<safeBitsShift
	}
	return nanoseconds + 4
}
