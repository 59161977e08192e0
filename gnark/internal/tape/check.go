package tape

import (
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"
)

// A checker follows a system as a solver would, without values. Its methods panic on damage.
type checker struct {
	*constraint.System
	coefficients, wires int
	// solvedAt has a level for each wire, and level is that of the current instruction. The inputs are on
	// level 1 and gnark's levels follow, so zero means unsolved.
	solvedAt []uint32
	level    uint32
}

type checkedTable struct {
	entries uint32
	unread  []uint32 // calldata
}

// Check refuses a system that has been read from a file, if its counts, indexes or levels contradict each
// other. gnark's solver would panic on such a one, on goroutines where that ends the process, and a wrong
// proof of it would be blamed on its key. The wires of a system with GKR are not followed, since only
// solving tells how many its instructions define.
func Check(curve ecc.ID, system *constraint.System, coefficients []Element) (err error) {
	part := "its coefficients"
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%s: %v", part, value)
		}
	}()
	fields[curve]().checkCoefficients(coefficients)
	c := &checker{System: system, coefficients: len(coefficients), wires: len(system.Public) + len(system.Secret) + system.NbInternalVariables}
	part = "its counts"
	allKnown := c.checkCounts()
	part = "its commitments or messages"
	c.checkReferences()
	part = "its levels"
	if levels := c.levels(); allKnown {
		part = "an instruction"
		c.followWires(levels)
	}
	return nil
}

func (c *checker) followWires(levels []uint32) {
	c.solvedAt, c.level = make([]uint32, c.wires), 1
	c.define(0, uint32(len(c.Public)+len(c.Secret)))
	checks := make([]func(constraint.PackedInstruction, []uint32), len(c.Blueprints))
	for i, instruction := range c.Instructions {
		check := &checks[instruction.BlueprintID]
		if *check == nil {
			*check = c.checkerOf(c.Blueprints[instruction.BlueprintID])
		}
		c.level = levels[i]
		(*check)(instruction, slices.Clip(instruction.Unpack(c.System).Calldata))
	}
	must(!slices.Contains(c.solvedAt, 0), "it leaves a wire unsolved")
}

func must(holds bool, otherwise string) {
	if !holds {
		panic(otherwise)
	}
}

// checkCoefficients also checks the first five, whose values gnark's solver knows without reading them.
func (f *field) checkCoefficients(coefficients []Element) {
	for id, v := range []int64{constraint.CoeffIdZero: 0, constraint.CoeffIdOne: 1, constraint.CoeffIdTwo: 2, constraint.CoeffIdMinusOne: -1, constraint.CoeffIdMinusTwo: -2} {
		must(f.toInt(&coefficients[id]) == v, "the usual ones are wrong")
	}
	for i := range coefficients {
		var reduced Element
		f.add(&reduced, &coefficients[i], &f.integers[0])
		must(reduced == coefficients[i], "one is not reduced")
	}
}

// checkCounts bounds the wires by what the instructions can define, before anything is allocated for them.
// It reports whether the tape knows all the blueprints.
func (c *checker) checkCounts() (allKnown bool) {
	rows, outputs, allKnown := 0, 0, true
	for _, packed := range c.Instructions {
		must(int(packed.ConstraintOffset) == rows, "the constraints are misnumbered")
		switch calldata := packed.Unpack(c.System).Calldata; blueprint := c.Blueprints[packed.BlueprintID].(type) {
		case *constraint.BlueprintGenericR1C:
			rows++
		case *constraint.BlueprintGenericHint:
			outputs += int(calldata[len(calldata)-1] - calldata[len(calldata)-2])
		case *constraint.BlueprintLookupHint[constraint.U64]:
			outputs += int(calldata[2])
		default:
			_, isSolvable := blueprint.(constraint.BlueprintSolvable[constraint.U64])
			if must(isSolvable && blueprint.NbConstraints() == 0, "a blueprint is none of an R1CS"); isBatchInverse(blueprint) {
				outputs += int(calldata[1])
			} else {
				allKnown = false
			}
		}
	}
	must(rows == c.NbConstraints, "it has another number of constraints than it says")
	must(outputs <= c.NbInternalVariables && (!allKnown || c.NbInternalVariables <= outputs+rows), "it has another number of wires than it says")
	return allKnown
}

// levels returns that of each instruction.
func (c *checker) levels() []uint32 {
	levels := make([]uint32, len(c.Instructions))
	for level, instructions := range c.Levels {
		for _, i := range instructions {
			must(levels[i] == 0, "an instruction is on two")
			levels[i] = uint32(level) + 2
		}
	}
	must(!slices.Contains(levels, 0), "an instruction is on none")
	return levels
}

// checkerOf returns a function that takes an instruction's calldata, with its length.
func (c *checker) checkerOf(blueprint constraint.Blueprint) func(constraint.PackedInstruction, []uint32) {
	switch blueprint := blueprint.(type) {
	case *constraint.BlueprintGenericR1C:
		return c.constraint
	case *constraint.BlueprintGenericHint:
		return func(_ constraint.PackedInstruction, calldata []uint32) {
			_, isNamed := c.MHintsDependencies[solver.HintID(calldata[1])]
			bounds := c.readExpressions(calldata[3:], calldata[2])
			must(isNamed && len(bounds) == 2, "its hint is unknown, or has other inputs than it says")
			c.define(bounds[0], bounds[1]-bounds[0])
		}
	case *constraint.BlueprintLookupHint[constraint.U64]:
		table := &checkedTable{unread: slices.Clip(blueprint.EntriesCalldata)}
		return func(instruction constraint.PackedInstruction, calldata []uint32) {
			if entries := calldata[1]; entries > table.entries {
				table.entries, table.unread = entries, c.readExpressions(table.unread, entries-table.entries)
			}
			c.readExpressions(calldata[3:], calldata[2])
			c.define(instruction.WireOffset, calldata[2])
		}
	}
	return func(instruction constraint.PackedInstruction, calldata []uint32) { // a batch of inversions
		c.readExpressions(calldata[2:], calldata[1])
		c.define(instruction.WireOffset, calldata[1])
	}
}

// constraint defines the first unsolved wire. Any other then fails, as it is not on an earlier level.
func (c *checker) constraint(_ constraint.PackedInstruction, calldata []uint32) {
	terms, rest := takeTerms(calldata[4:], calldata[1]+calldata[2]+calldata[3])
	must(len(rest) == 0 && max(calldata[1], calldata[2], calldata[3]) <= uint32(len(terms)), "it has other terms than it says")
	defines := false
	for _, t := range terms {
		if c.solvedAt[t.VID] == 0 && !defines && t.CID != constraint.CoeffIdZero && int(t.CID) < c.coefficients {
			c.solvedAt[t.VID], defines = c.level, true
		} else {
			c.read(t)
		}
	}
}

func (c *checker) read(t term) {
	must(int(t.CID) < c.coefficients, "it refers to a coefficient that the system lacks")
	must(c.solvedAt[slotOf(t)]-1 < c.level-1, "it reads a wire that no earlier level solves")
}

// readExpressions returns the calldata that follows them.
func (c *checker) readExpressions(calldata []uint32, count uint32) []uint32 {
	for range count {
		var x expression
		x, calldata = takeTerms(calldata[1:], calldata[0])
		for _, t := range x {
			c.read(t)
		}
	}
	return calldata
}

func (c *checker) define(first, count uint32) {
	levels := c.solvedAt[first:][:count]
	for i := range levels {
		must(levels[i] == 0, "it solves a wire again")
		levels[i] = c.level
	}
}

// checkReferences reads the wires and the places in the source that commitments, logs and errors refer to.
func (c *checker) checkReferences() {
	commitments, _ := c.CommitmentInfo.(constraint.Groth16Commitments)
	for _, info := range commitments {
		for _, wire := range slices.Concat(info.PublicAndCommitmentCommitted, info.PrivateCommitted, []int{info.CommitmentIndex}) {
			must(wire >= 0 && wire < c.wires, "a commitment has a wire that the system lacks")
		}
	}
	commitments.GetPublicAndCommitmentCommitted(commitments.CommitmentIndexes(), 0)
	for _, id := range c.MDebug {
		_ = c.DebugInfo[id]
	}
	for _, entry := range slices.Concat(c.Logs, c.DebugInfo) {
		for _, t := range slices.Concat(entry.ToResolve...) {
			must(int(t.CID) < c.coefficients && int(slotOf(t)) < c.wires, "a message has a term that the system lacks")
		}
		for _, location := range entry.Stack {
			_ = c.SymbolTable.Functions[c.SymbolTable.Locations[location].FunctionID]
		}
	}
}
