package tape

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"
)

type compiler struct {
	*Program
	planner
	system   *constraint.System
	solved   []bool             // by wire
	computed map[Element]uint32 // coefficients

	shared    sharedTable
	recent    []*denseExpression // the newest is first
	recipes   map[uint64]*recipe
	divisions divisionBatch

	hintNumbers     map[solver.HintID]int
	hintCalls       map[solver.HintID]int64
	relationNumbers map[string]int
	lookups         map[constraint.BlueprintID]*lookupTable
}

// Compile makes the program of a system on one of the two curves. It runs on one thread. The program
// keeps no reference to its arguments.
func Compile(curve ecc.ID, system *constraint.System, coefficients []Element) (_ *Program, err error) {
	defer func() {
		if value := recover(); value != nil { // Calldata with an unknown layout causes an index out of range.
			err = fmt.Errorf("%w: %v", ErrUnsupported, value)
		}
	}()
	inputs := len(system.Public) + len(system.Secret)
	c := newCompiler(fields[curve](), system, coefficients, inputs+system.NbInternalVariables)
	c.readInputs(inputs)
	compilers := make([]func(constraint.PackedInstruction, []uint32) error, len(system.Blueprints))
	for i, instruction := range system.Instructions {
		compile := &compilers[instruction.BlueprintID]
		if *compile == nil {
			*compile = c.compilerOf(system.Blueprints[instruction.BlueprintID])
		}
		// The first word of each instruction that is known is its length.
		if err := (*compile)(instruction, system.CallData[instruction.StartCallData+1:]); err != nil {
			return nil, fmt.Errorf("%w: instruction %d %w", ErrUnsupported, i, err)
		}
	}
	c.flushDivisions()
	if slices.Contains(c.solved, false) || c.slots >= isSum {
		return nil, fmt.Errorf("%w: the system leaves a wire unsolved, or is too large", ErrUnsupported)
	}
	c.code, c.tasks, c.successors = c.finish()
	return c.Program, nil
}

func newCompiler(f *field, system *constraint.System, coefficients []Element, wires int) *compiler {
	c := &compiler{
		Program: &Program{field: f, wires: wires, slots: wires}, planner: newPlanner(wires), system: system,
		solved: make([]bool, wires), computed: map[Element]uint32{}, recipes: map[uint64]*recipe{},
		hintNumbers: map[solver.HintID]int{}, hintCalls: map[solver.HintID]int64{},
		relationNumbers: map[string]int{}, lookups: map[constraint.BlueprintID]*lookupTable{},
	}
	for id, value := range coefficients {
		if c.addCoefficient(value); id <= constraint.CoeffIdMinusTwo {
			c.computed[value] = uint32(id)
		}
	}
	for _, instruction := range system.Instructions {
		if _, ok := system.Blueprints[instruction.BlueprintID].(*constraint.BlueprintGenericHint); ok {
			c.hintCalls[solver.HintID(system.CallData[instruction.StartCallData+1])]++
		}
	}
	return c
}

func (c *compiler) compilerOf(blueprint constraint.Blueprint) func(constraint.PackedInstruction, []uint32) error {
	switch blueprint := blueprint.(type) {
	case *constraint.BlueprintGenericR1C:
		return c.constraint
	case *constraint.BlueprintGenericHint:
		return c.hint
	case *constraint.BlueprintLookupHint[constraint.U64]:
		return func(instruction constraint.PackedInstruction, calldata []uint32) error {
			c.lookup(instruction, blueprint.EntriesCalldata, calldata)
			return nil
		}
	}
	if isBatchInverse(blueprint) {
		return c.batchInverse
	}
	return func(constraint.PackedInstruction, []uint32) error { return fmt.Errorf("is a %T", blueprint) }
}

// isBatchInverse goes by the type's name, since older versions of gnark lack it.
func isBatchInverse(blueprint constraint.Blueprint) bool {
	t := reflect.Indirect(reflect.ValueOf(blueprint)).Type()
	return t.PkgPath() == gnarkModule+"constraint" && strings.HasPrefix(t.Name(), "BlueprintBatchInverse[")
}

// readInputs makes tasks that nothing else joins, since unrelated parts of a circuit read neighbouring inputs.
func (c *compiler) readInputs(inputs int) {
	const chunk = 2048
	c.solved[0] = true
	for first := 1; first < inputs; first += chunk {
		count := min(chunk, inputs-first)
		c.emit(instruction{op: opInputs, argument: count, out: uint32(first), outs: count, cost: 15 * int64(count)})
		c.closeCluster(c.find(c.producer[first]))
	}
}

// An instruction is one that is yet to be encoded.
type instruction struct {
	op       opcode
	argument int
	out      uint32
	outs     int
	words    []uint32
	// after lists the slots that it waits for beside those of its operands.
	after []uint32
	// cost is an estimate of its nanoseconds, without its operands'.
	cost int64
}

// emit encodes an instruction and gives it to a task.
func (c *compiler) emit(in instruction, operands ...expression) {
	if in.argument > maxArgument {
		panic("an instruction's argument is too large")
	}
	for i := range operands {
		operands[i] = c.bounded(operands[i])
	}
	if c.readsDivisions(in.after, operands) {
		c.flushDivisions()
	}
	c.draft = append(append(c.draft, uint32(in.argument)<<8|uint32(in.op), in.out), in.words...)
	c.begin()
	for _, slot := range in.after {
		c.read(slot)
	}
	for _, x := range operands {
		in.cost += c.encode(x)
		for _, t := range x {
			c.read(slotOf(t))
		}
	}
	home := c.place(in.cost + 4 + 5*int64(in.outs))
	for i := range uint32(in.outs) {
		c.define(in.out+i, home)
	}
	if in.op == opDivide {
		for _, out := range in.words {
			c.define(out, home)
		}
	}
}

func (c *compiler) define(slot uint32, producer int32) {
	if c.producer[slot] = producer; int(slot) < c.wires {
		c.solved[slot] = true
	}
}

func (c *compiler) newSlot() uint32 {
	c.slots++
	c.producer = append(c.producer, noCluster)
	return uint32(c.slots - 1)
}

// temporary returns a new slot that has the value of x.
func (c *compiler) temporary(x expression) uint32 {
	slot := c.newSlot()
	c.emit(instruction{op: opLinear, out: slot, outs: 1}, x)
	return slot
}

// join returns a slot without a value, which is ready when the given ones are.
func (c *compiler) join(slots []uint32) uint32 {
	slot := c.newSlot()
	c.emit(instruction{op: opJoin, out: slot, outs: 1, after: slots})
	return slot
}

// constraint solves a·b = c for its new wire. One that has none is an assertion.
func (c *compiler) constraint(_ constraint.PackedInstruction, calldata []uint32) error {
	var sides [3]expression
	side, at, terms := -1, 0, calldata[3:]
	for s := range sides {
		sides[s], terms = takeTerms(terms, calldata[s])
		for i, t := range sides[s] {
			if c.solved[slotOf(t)] {
				continue
			}
			if side >= 0 || t.CID == constraint.CoeffIdZero {
				return fmt.Errorf("does not determine wire %d", t.VID)
			}
			side, at = s, i
		}
	}
	if side < 0 {
		return nil
	}
	out, rest := sides[side][at].VID, slices.Concat(sides[side][:at], sides[side][at+1:])
	factor := c.reciprocal(sides[side][at].CID)
	switch {
	case side == 2:
		c.multiply(out, sides[0], sides[1], rest, factor)
	case len(rest) == 0:
		c.divide(out, c.scaled(c.share(sides[2], true), factor), c.share(sides[1-side], true))
	default:
		return fmt.Errorf("has wire %d inside a factor", out)
	}
	return nil
}

// multiply emits out = (x·y - z)·factor.
func (c *compiler) multiply(out uint32, x, y, z expression, factor Element) {
	in := instruction{op: opMul, out: out, outs: 1, cost: 15}
	if len(z) == 0 && factor == c.integers[1] && slices.Equal(x, y) {
		in.op = opSquare
		c.emit(in, c.share(x, true))
		return
	}
	x, y = c.scaled(c.share(x, true), factor), c.share(y, true)
	if len(z) == 0 {
		c.emit(in, x, y)
		return
	}
	in.op = opMulAdd
	c.negate(&factor, &factor)
	c.emit(in, x, y, c.scaled(c.share(z, false), factor))
}
