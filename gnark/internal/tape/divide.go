package tape

import (
	"slices"

	"github.com/consensys/gnark/constraint"
)

// A divisionBatch defers divisions until a result is needed, so that they share one inversion.
type divisionBatch struct {
	outs     []uint32
	operands []expression
	ready    int64 // the estimated time at which its last operand is ready
}

const (
	// maxDivisions makes the inversion a small part of a batch, and the batch a part of a task.
	maxDivisions = 512
	// A batch of under fewDivisions saves too little to be worth a false dependency.
	fewDivisions = 16
)

func (c *compiler) batchInverse(instruction constraint.PackedInstruction, calldata []uint32) error {
	rest := calldata[1:]
	for i := range calldata[0] {
		var x expression
		x, rest = takeTerms(rest[1:], rest[0])
		c.divide(instruction.WireOffset+i, one, c.share(x, false))
	}
	return nil
}

// divide defines a wire as a quotient. As in gnark, division by zero gives zero.
func (c *compiler) divide(out uint32, numerator, denominator expression) {
	b, operands := &c.divisions, []expression{c.bounded(numerator), c.bounded(denominator)}
	if c.readsDivisions(nil, operands) {
		c.flushDivisions()
	}
	// The first division of one gadget must not wait for the last of another, or all would run in turn.
	ready := max(c.readyAt(operands[0]), c.readyAt(operands[1]))
	if ready+grain < b.ready && len(b.outs) < fewDivisions {
		c.flushDivisions()
	}
	b.outs, b.operands, b.ready = append(b.outs, out), append(b.operands, operands...), max(b.ready, ready)
	if c.define(out, deferred); len(b.outs) == maxDivisions {
		c.flushDivisions()
	}
}

func (c *compiler) readsDivisions(slots []uint32, operands []expression) bool {
	if len(c.divisions.outs) == 0 {
		return false
	}
	for _, x := range operands {
		for _, t := range x {
			if c.producer[slotOf(t)] == deferred {
				return true
			}
		}
	}
	return slices.ContainsFunc(slots, func(slot uint32) bool { return c.producer[slot] == deferred })
}

func (c *compiler) flushDivisions() {
	b := c.divisions
	if len(b.outs) == 0 {
		return
	}
	c.divisions = divisionBatch{outs: b.outs[:0], operands: b.operands[:0]}
	c.emit(instruction{op: opDivide, argument: len(b.outs), words: b.outs, cost: 1500 + 70*int64(len(b.outs))}, b.operands...)
}

// A pendingQuotient is a slot that holds its numerator times the denominators before its own.
type pendingQuotient struct {
	slot        uint32
	denominator Element
}

// divide runs an opDivide by Montgomery's trick.
func (w *worker) divide(code []uint32, count int) []uint32 {
	outs, code, pending := code[:count], code[count:], w.quotients[:0]
	product := w.integers[1]
	for _, out := range outs {
		var x, y value
		x, code = w.operand(code, &w.x)
		y, code = w.operand(code, &w.y)
		switch size := uint64(max(y.v, -y.v)); {
		case x.v == 0 || y.v == 0 || y.v == notSmall && isZero(y.e):
			w.setInt(out, 0)
		case y.v == 1:
			w.set(out, x)
		case size < uint64(len(w.inverses)):
			quotient := w.at(out)
			if w.mul(quotient, w.element(x, &w.x), &w.inverses[size]); y.v < 0 {
				w.negate(quotient, quotient)
			}
			w.updateSmall(out, quotient)
		default:
			if x.v == 1 {
				*w.at(out) = product
			} else {
				w.mul(w.at(out), &product, w.element(x, &w.x))
			}
			denominator := w.element(y, &w.y)
			pending = append(pending, pendingQuotient{out, *denominator})
			w.mul(&product, &product, denominator)
		}
	}
	if len(pending) > 0 {
		w.invert(&product, &product)
	}
	for i := len(pending) - 1; i >= 0; i-- {
		quotient := w.at(pending[i].slot)
		w.mul(quotient, quotient, &product)
		w.updateSmall(pending[i].slot, quotient)
		w.mul(&product, &product, &pending[i].denominator)
	}
	w.quotients = pending
	return code
}
