package tape

import (
	"math/big"

	"github.com/consensys/gnark/constraint"
)

// A value is an operand's. It has e if v is notSmall, and may have it otherwise.
type value struct {
	v int64
	e *Element
}

func (w *worker) at(slot uint32) *Element {
	if int(slot) < len(w.wireValues) {
		return &w.wireValues[slot]
	}
	return &w.temporaries[int(slot)-len(w.wireValues)]
}

// operand returns the value at the start of the code, which may be in scratch, and the code after it.
func (w *worker) operand(code []uint32, scratch *Element) (value, []uint32) {
	header := code[0]
	if header&isSum == 0 {
		return value{w.small[header], w.at(header)}, code[1:]
	}
	end := 1 + 2*(header&termsMask)
	terms := code[1:end]
	if header&isShortSum != 0 {
		small, coefficients := w.small, w.shortCoefficients
		var sum int64
		var all uint64
		for i := 0; i+1 < len(terms); i += 2 {
			v := small[terms[i+1]]
			sum, all = sum+coefficients[terms[i]]*v, all|magnitude(v)
		}
		if all>>(header>>safeBitsShift&63) == 0 {
			return value{v: sum}, code[end:]
		}
	}
	return w.sumInField(terms, scratch), code[end:]
}

// sumInField keeps the smallest products out of the field: maxTerms of 2^50 fit an int64.
func (w *worker) sumInField(terms []uint32, sum *Element) value {
	var product Element
	var integer int64
	isEmpty := true
	for i := 0; i+1 < len(terms); i += 2 {
		id, slot := terms[i], terms[i+1]
		v, short, addend := w.small[slot], w.shortCoefficients[id], &product
		switch {
		case v == 0:
			continue
		case magnitude(v)>>34|magnitude(short)>>16 == 0:
			integer += v * short
			continue
		case id == constraint.CoeffIdOne:
			addend = w.at(slot)
		case v == 1:
			addend = &w.coefficients[id]
		case id == constraint.CoeffIdMinusOne:
			w.negate(addend, w.at(slot))
		case id == constraint.CoeffIdTwo:
			w.add(addend, w.at(slot), w.at(slot))
		default:
			w.mul(addend, &w.coefficients[id], w.at(slot))
		}
		if isEmpty {
			*sum, isEmpty = *addend, false
		} else {
			w.add(sum, sum, addend)
		}
	}
	if isEmpty {
		return value{v: integer}
	}
	if integer != 0 {
		w.fromInt(&product, integer)
		w.add(sum, sum, &product)
	}
	return value{notSmall, sum}
}

func (w *worker) element(x value, scratch *Element) *Element {
	if x.e != nil {
		return x.e
	}
	w.fromInt(scratch, x.v)
	return scratch
}

// integer returns notSmall only for a value that is no int64.
func (w *worker) integer(x value) int64 {
	if x.v == notSmall {
		return w.toInt(x.e)
	}
	return x.v
}

func (w *worker) natural(x value, scratch *Element) natural {
	if x.v >= 0 {
		return natural{uint64(x.v)}
	}
	return w.toNatural(w.element(x, scratch))
}

func (w *worker) set(slot uint32, x value) {
	switch {
	case x.e == nil:
		w.setInt(slot, x.v)
	case x.v == notSmall:
		*w.at(slot) = *x.e
		w.updateSmall(slot, x.e)
	default:
		*w.at(slot), w.small[slot] = *x.e, x.v
	}
}

func (w *worker) setInt(slot uint32, v int64) {
	if w.small[slot] = v; uint64(v) < uint64(len(w.integers)) {
		*w.at(slot) = w.integers[v]
	} else {
		w.fromInt(w.at(slot), v)
	}
}

// updateSmall sets the int64 of a slot whose element is e. It looks only for 0 and 1, since other small
// values are not worth the test.
func (w *worker) updateSmall(slot uint32, e *Element) {
	if w.small[slot] = notSmall; e[0] == 0 || e[0] == w.integers[1][0] {
		w.small[slot] = w.toInt(e)
	}
}

// setNatural needs n below the modulus.
func (w *worker) setNatural(slot uint32, n natural) {
	if isInt(n) {
		w.setInt(slot, int64(n[0]))
		return
	}
	w.small[slot] = notSmall
	w.fromNatural(w.at(slot), n)
}

// setBig takes any integer.
func (w *worker) setBig(slot uint32, x *big.Int) {
	switch {
	case x.IsInt64() && x.Int64() != notSmall:
		w.setInt(slot, x.Int64())
	case x.Sign() < 0 || x.Cmp(w.modulus) >= 0:
		w.setNatural(slot, naturalOf(w.residue.Mod(x, w.modulus)))
	default:
		w.setNatural(slot, naturalOf(x))
	}
}

// product returns x·y, which may be in z. That must be the scratch of neither.
func (w *worker) product(z *Element, x, y value) value {
	switch {
	case (magnitude(x.v)|magnitude(y.v))>>31 == 0:
		return value{v: x.v * y.v}
	case x.v == 0 || y.v == 1:
		return x
	case y.v == 0 || x.v == 1:
		return y
	}
	w.mul(z, w.element(x, &w.x), w.element(y, &w.y))
	return value{notSmall, z}
}
