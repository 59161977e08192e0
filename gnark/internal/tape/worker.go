package tape

import "math/big"

// A worker is one thread's view of a solve, and its scratch memory.
type worker struct {
	*Program
	solve                   *solve
	small                   []int64 // by slot
	wireValues, temporaries []Element

	x, y, z         Element // for operands
	counts          []uint32
	quotients       []pendingQuotient
	residue         big.Int
	hintScratch     hintScratch
	emulatedScratch emulatedScratch
}

// run interprets a task's code.
func (w *worker) run(code []uint32) (err error) {
	var x, y value
	for len(code) > 0 && err == nil {
		op, argument, out := opcode(code[0]), int(code[0]>>8), code[1]
		code = code[2:]
		switch op {
		case opInputs:
			w.readInputs(out, argument)
		case opLinear:
			x, code = w.operand(code, &w.x)
			w.set(out, x)
		case opSquare, opMul:
			x, code = w.operand(code, &w.x)
			if y = x; op == opMul {
				y, code = w.operand(code, &w.y)
			}
			if z := w.at(out); x.v == notSmall && y.v == notSmall {
				w.mul(z, x.e, y.e)
				w.updateSmall(out, z)
			} else {
				w.set(out, w.product(z, x, y))
			}
		case opMulAdd:
			code = w.mulAdd(code, out)
		case opDivide:
			code = w.divide(code, argument)
		case opWindows:
			count := code[0]
			x, code = w.operand(code[1:], &w.x)
			w.windows(x, uint(argument), out, count)
		case opSplit:
			x, code = w.operand(code, &w.x)
			w.split(x, uint(argument), out)
		case opXor, opAnd, opOr:
			x, code = w.operand(code, &w.x)
			y, code = w.operand(code, &w.y)
			err = w.bitwise(op, w.integer(x), w.integer(y), out)
		case opHint:
			code, err = w.call(code, argument, out)
		case opEmulated:
			code, err = w.emulated(code, &w.relations[argument], out)
		case opLookup:
			code, err = w.lookup(code, argument, out)
		case opCount:
			code, err = w.count(code, &w.histograms[argument])
		case opCounts:
			w.collectCounts(int(code[0]), argument, out)
			code = code[1:]
		case opCommit:
			err = w.commit(argument, out)
		case opJoin:
		}
	}
	return err
}

func (w *worker) readInputs(first uint32, count int) {
	inputs, small := w.solve.Witness[first-1:][:count], w.small[first:]
	copy(w.wireValues[first:], inputs)
	for i := range inputs {
		small[i] = w.toInt(&inputs[i])
	}
}

func (w *worker) mulAdd(code []uint32, out uint32) []uint32 {
	x, code := w.operand(code, &w.x)
	y, code := w.operand(code, &w.y)
	addend, code := w.operand(code, &w.z)
	z := w.at(out)
	product := w.product(z, x, y)
	if (magnitude(product.v)|magnitude(addend.v))>>61 == 0 {
		w.setInt(out, product.v+addend.v)
	} else {
		w.add(z, w.element(product, &w.x), w.element(addend, &w.z))
		w.updateSmall(out, z)
	}
	return code
}

func (w *worker) commit(number int, out uint32) error {
	challenge, err := w.solve.Commit(number)
	if err == nil {
		w.setBig(out, challenge)
	}
	return err
}
