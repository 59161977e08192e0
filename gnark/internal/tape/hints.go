package tape

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"
)

const gnarkModule = "github.com/consensys/gnark/"

// A hintCall is an instruction of gnark's that calls a hint.
type hintCall struct {
	inputs []expression
	out    uint32
	outs   int
}

func (c *compiler) hint(_ constraint.PackedInstruction, calldata []uint32) error {
	id := solver.HintID(calldata[0])
	inputs, outputs := takeExpressions(calldata[2:], int(calldata[1]))
	call := hintCall{inputs, outputs[0], int(outputs[1] - outputs[0])}
	if c.commit(call) {
		return nil
	}
	number, ok := c.hintNumbers[id]
	if !ok {
		number = len(c.hints)
		c.hintNumbers[id], c.hints = number, append(c.hints, hint{id: id, name: c.system.MHintsDependencies[id]})
	}
	if name, isGnarks := strings.CutPrefix(c.hints[number].name, gnarkModule); isGnarks && c.inline(name, call) {
		c.hints[number].inlined = true
		return nil
	}
	// A hint's time is unknown. Those that are rare tend to be slow, such as lattice reductions, so they get
	// tasks of their own, which start early.
	cost := 200 + 40*int64(len(inputs)+call.outs)
	if len(inputs) > 0 {
		cost += 20_000_000 / c.hintCalls[id]
	}
	c.emitCall(instruction{op: opHint, argument: number, words: []uint32{uint32(len(inputs)), uint32(call.outs)}, cost: cost}, call, inputs...)
	return nil
}

func (c *compiler) emitCall(in instruction, call hintCall, operands ...expression) {
	for i := range operands {
		operands[i] = c.share(operands[i], false)
	}
	in.out, in.outs = call.out, call.outs
	c.emit(in, operands...)
}

// commit compiles a call that stands for a commitment, if it is one.
func (c *compiler) commit(call hintCall) bool {
	commitments, _ := c.system.CommitmentInfo.(constraint.Groth16Commitments)
	i := slices.IndexFunc(commitments, func(info constraint.Groth16Commitment) bool { return info.CommitmentIndex == int(call.out) })
	if i < 0 || call.outs != 1 {
		return false
	}
	var covered []uint32
	for _, wire := range slices.Concat(commitments[i].PublicAndCommitmentCommitted, commitments[i].PrivateCommitted) {
		covered = append(covered, uint32(wire))
	}
	c.emit(instruction{op: opCommit, argument: i, out: call.out, outs: 1, after: covered, cost: grain + 5*int64(len(covered))})
	return true
}

var bitwiseHints = map[string]opcode{"std/math/uints.xorHint": opXor, "std/math/uints.andHint": opAnd, "std/math/uints.orHint": opOr}

// inline compiles a call of one of gnark's common hints to instructions that need no big.Int. It declines
// any call of another shape than it knows.
func (c *compiler) inline(name string, call hintCall) bool {
	inputs := call.inputs
	windows := func(bits int, x expression) {
		c.emitCall(instruction{op: opWindows, argument: bits, words: []uint32{uint32(call.outs)}}, call, x)
	}
	isWidth := func(x expression) bool { return c.count(x) > 0 && c.count(x) <= 256 }
	switch op, isBitwise := bitwiseHints[name]; {
	case isBitwise && len(inputs) == 2 && call.outs == 1:
		c.emitCall(instruction{op: op}, call, inputs...)
	case name == "constraint/solver.InvZeroHint" && len(inputs) == 1 && call.outs == 1:
		c.divide(call.out, one, c.share(inputs[0], true))
	case name == "std/math/bits.nBits" && len(inputs) == 1:
		windows(1, inputs[0])
	case name == "std/math/uints.toBytes" && len(inputs) == 2 && c.count(inputs[0]) == call.outs:
		windows(8, inputs[1])
	case name == "std/rangecheck.DecomposeHint" && len(inputs) == 3 && isWidth(inputs[1]):
		windows(c.count(inputs[1]), inputs[2])
	case name == "std/math/bitslice.partitionHint" && len(inputs) == 2 && call.outs == 2 && isWidth(inputs[0]):
		c.emitCall(instruction{op: opSplit, argument: c.count(inputs[0])}, call, inputs[1])
	case name == "std/internal/logderivarg.countHint":
		return c.multiplicities(call)
	case name == "std/math/emulated.mulHint":
		return c.emulated(call, func(r *inputReader) relation { return parseProduct(r, call.outs) })
	case name == "std/math/emulated.polyMvHint":
		return c.emulated(call, func(r *inputReader) relation { return parsePolynomial(r, true) }) ||
			c.emulated(call, func(r *inputReader) relation { return parsePolynomial(r, false) })
	default:
		return false
	}
	return true
}

// bind returns a call's function for each of the program's hints.
func (p *Program) bind(call Call) ([]solver.Hint, error) {
	bound := make([]solver.Hint, len(p.hints))
	for i, h := range p.hints {
		if bound[i] = call.Hints[h.id]; bound[i] == nil || h.inlined && solver.GetHintName(bound[i]) != h.name {
			return nil, fmt.Errorf("%w: hint %s is missing or overridden", ErrUnsupported, h.name)
		}
		if call.NeedsGnarksOrder && !strings.HasPrefix(solver.GetHintName(bound[i]), gnarkModule) {
			return nil, fmt.Errorf("%w: hint %s may have state", ErrUnsupported, h.name)
		}
	}
	return bound, nil
}

// hintScratch is the arguments of a hint.
type hintScratch struct {
	integers  []big.Int
	arguments []*big.Int
	words     []big.Word
}

// call runs an opHint. It allocates only if the hint does.
func (w *worker) call(code []uint32, number int, out uint32) ([]uint32, error) {
	const room = 8 // words, as math/big wants some spare ones
	inputs, count, s := int(code[0]), int(code[0])+int(code[1]), &w.hintScratch
	if code = code[2:]; len(s.integers) < count {
		*s = hintScratch{make([]big.Int, count), make([]*big.Int, count), make([]big.Word, count*room)}
	}
	for i := range count {
		words := s.words[i*room:][:0:room]
		if i < inputs {
			var x value
			x, code = w.operand(code, &w.x)
			for _, word := range w.natural(x, &w.x) {
				words = append(words, big.Word(word))
			}
		}
		s.arguments[i] = s.integers[i].SetBits(words)
	}
	if err := w.solve.ctx.Err(); err != nil {
		return nil, err
	}
	outputs := s.arguments[inputs:count:count]
	if err := w.solve.hints[number](w.solve.modulus, s.arguments[:inputs:inputs], outputs); err != nil {
		return nil, err
	}
	for i, x := range outputs {
		if x == nil {
			return nil, errors.New("a hint set an output to nil")
		}
		w.setBig(out+uint32(i), x)
	}
	return code, nil
}

// windows runs an opWindows.
func (w *worker) windows(x value, bits uint, out, count uint32) {
	if x.v >= 0 && bits < 63 {
		for i := range count {
			w.setInt(out+i, x.v&(1<<bits-1))
			x.v >>= bits
		}
		return
	}
	n := w.natural(x, &w.x)
	for i := range count {
		w.setNatural(out+i, bitRange(n[:], uint(i)*bits, bits))
	}
}

// split runs an opSplit.
func (w *worker) split(x value, bits uint, out uint32) {
	if x.v >= 0 && bits < 63 {
		w.setInt(out, x.v>>bits)
		w.setInt(out+1, x.v&(1<<bits-1))
		return
	}
	n := w.natural(x, &w.x)
	w.setNatural(out, bitRange(n[:], bits, 256))
	w.setNatural(out+1, bitRange(n[:], 0, bits))
}

var errNotBytes = errors.New("a bitwise operation has an operand that is not small")

// bitwise runs an opXor, opAnd or opOr. gnark constrains their operands to be bytes.
func (w *worker) bitwise(op opcode, x, y int64, out uint32) error {
	switch {
	case x|y < 0:
		return errNotBytes
	case op == opXor:
		w.setInt(out, x^y)
	case op == opAnd:
		w.setInt(out, x&y)
	default:
		w.setInt(out, x|y)
	}
	return nil
}
