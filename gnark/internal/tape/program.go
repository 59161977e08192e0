// Package tape finds the wires of gnark's R1CS systems, on BLS12-381 and BN254, by running a program (the
// tape) that is compiled once from the system.
//
// The program has only the instructions that define a wire. It checks no assertion, so a wrong witness
// usually gives wrong wires and no error. And it knows some of gnark's private hints by their names,
// whose meaning another version may change. So its wires count only once a proof of them verifies.
package tape

import (
	"errors"
	"sync"

	"github.com/consensys/gnark/constraint/solver"
)

// ErrUnsupported says that a system, or a call's hints, need gnark's solver.
var ErrUnsupported = errors.New("the tape does not support it")

// A Program is a compiled system. It is safe for concurrent use.
//
// It computes in slots: the wires, and after them temporaries. Each has its value as an Element and,
// while that is known to be small, as an int64 too.
type Program struct {
	*field
	wires, slots int

	code       []uint32
	tasks      []task // by falling length of the longest path that starts with them
	successors []int32

	coefficients      []Element
	shortCoefficients []int64 // or notSmall
	hints             []hint
	tables            [][]uint32 // the slots of each lookup table
	histograms        []histogram
	counters          int // of all histograms
	relations         []relation

	states sync.Pool
}

// A task is a stretch of code that one thread runs without waiting.
type task struct {
	start, end                   int
	firstSuccessor, endSuccessor int
	predecessors                 int32
	cost                         int64 // estimated nanoseconds
}

// A hint is one that the system calls.
type hint struct {
	id   solver.HintID
	name string
	// inlined says that some of its calls have become other instructions.
	inlined bool
}

// An instruction has the words argument<<8 | opcode and out, then those in brackets below, then operands.
// There, n is the argument, and "that" means the one whose number is the argument.
type opcode uint8

const (
	opInputs   opcode = iota // out... = n values of the witness
	opLinear                 // out = x
	opSquare                 // out = x·x
	opMul                    // out = x·y
	opMulAdd                 // out = x·y + z
	opDivide                 // [n outputs] = a numerator and a denominator for each
	opWindows                // [count] out... = digits of x, of n bits
	opSplit                  // out, out+1 = x without its n low bits, and those
	opXor                    // out = x ^ y
	opAnd                    // out = x & y
	opOr                     // out = x | y
	opHint                   // [inputs, outputs] out... = that hint of the operands
	opEmulated               // out... = the quotient, remainder and carries of that relation
	opLookup                 // [entries, queries] out... = that table at each operand
	opCount                  // [queries] adds the operands to that histogram
	opCounts                 // [first] out... = n counters
	opCommit                 // out = the wire of that commitment
	opJoin                   // nothing; out stands for its inputs in the schedule

	maxArgument = 1<<24 - 1
)

// An operand is a linear expression: either a slot, or a header that is followed by a coefficient's
// index and a slot for each term.
const (
	isSum = 1 << 31
	// isShortSum says that the sum fits an int64 if no value's magnitude has more bits than the header
	// gives at safeBitsShift.
	isShortSum    = 1 << 30
	safeBitsShift = 16
	// maxTerms bounds a sum. A longer one is cut into temporaries, which threads share.
	maxTerms  = 1 << 10
	termsMask = 1<<safeBitsShift - 1
)

// Effort is a program's size, and an estimate of its time.
type Effort struct {
	Words, Tasks int
	// Work is the time on one thread, and Span that on any number, in nanoseconds.
	Work, Span int64
}

// Effort returns the program's size and estimated time.
func (p *Program) Effort() Effort {
	e, starts := Effort{Words: len(p.code), Tasks: len(p.tasks)}, make([]int64, len(p.tasks))
	for i, t := range p.tasks {
		end := starts[i] + t.cost
		e.Work, e.Span = e.Work+t.cost, max(e.Span, end)
		for _, next := range p.successors[t.firstSuccessor:t.endSuccessor] {
			starts[next] = max(starts[next], end)
		}
	}
	return e
}
