package gnark

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"

	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/consensys/gnark/frontend/cs"

	"github.com/kilnzk/kiln/gnark/internal/tape"
)

type lookupTable = constraint.BlueprintLookupHint[constraint.U64]

func (s *solution) solveByTape(ctx context.Context, program *tape.Program, threads int) (err error) {
	defer catch(&err, "the tape")
	var config solver.Config
	unsetTasks := func(config *solver.Config) error { // so that the caller's number shows
		config.NbTasks = 0
		return nil
	}
	exitAsPanic(func() { config, err = solver.NewConfig(slices.Concat([]solver.Option{unsetTasks}, s.options)...) })
	if err != nil {
		return err
	}
	values, _ := s.curve.viewVector(s.full.Vector())
	err = program.Solve(ctx, tape.Call{
		Witness: elements(values), Wires: elements(s.buffer), Hints: config.HintFunctions,
		Threads: cmp.Or(config.NbTasks, threads), NeedsGnarksOrder: config.NbTasks == 1,
		Commit: func(i int) (*big.Int, error) { return s.commitToWires(ctx, i, threads) },
	})
	if err == nil {
		s.printedLines = s.formatLogs(config.Logger, s.buffer)
	}
	return err
}

func (s *solution) solveByGnark(ctx context.Context, threads int) error {
	output, err := s.solve(ctx, threads, s.commitHint(ctx, threads))
	if err != nil {
		return err
	}
	fill := func(to, from []byte) {
		inParallel(len(from), 4<<20, func(first, end int) { copy(to[first:end], from[first:end]) })
	}
	wires, a, b, c := s.curve.viewSolution(output)
	if fill(s.buffer, wires); s.key.Matrices == nil {
		for i, rows := range [][]byte{a, b, c} {
			fill(s.buffer[s.key.Scalars*scalarBytes+i*len(rows):], rows)
		}
	}
	return nil
}

// solve runs gnark's solver on a copy of the system that has lookup tables of its own. gnark keeps
// a table's values in the system, where concurrent solves would read each other's.
func (j *job) solve(ctx context.Context, threads int, commit solver.Hint) (output any, err error) {
	if sharesState(j.system) {
		release, err := lockShared(ctx, j.system)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	blueprints := slices.Clone(j.system.Blueprints)
	for i, blueprint := range blueprints {
		if table, ok := blueprint.(*lookupTable); ok {
			blueprints[i] = &lookupTable{EntriesCalldata: table.EntriesCalldata}
		}
	}
	options := slices.Concat([]solver.Option{solver.WithNbTasks(threads)}, j.options, []solver.Option{
		solver.OverrideHint(solver.GetHintID(cs.Bsb22CommitmentComputePlaceholder), commit), guardHints(ctx, j.system),
	})
	exitAsPanic(func() { output, err = j.curve.withBlueprints(blueprints).Solve(j.full, options...) })
	return output, err
}

// sharesState reports whether solving changes a blueprint that cannot be copied, such as GKR's.
func sharesState(system *constraint.System) bool {
	return slices.ContainsFunc(system.Blueprints, func(blueprint constraint.Blueprint) bool {
		_, isTable := blueprint.(*lookupTable)
		_, isStateful := blueprint.(constraint.BlueprintStateful[constraint.U64])
		return isStateful && !isTable
	})
}

// sharedLocks has an entry for each such system that any prover is solving, and for each caller's hash
// that is in use. Its value is a channel that is closed on release.
var sharedLocks sync.Map

func lockShared(ctx context.Context, shared any) (release func(), err error) {
	done := make(chan struct{})
	for {
		holder, taken := sharedLocks.LoadOrStore(shared, done)
		if !taken {
			return func() {
				sharedLocks.Delete(shared)
				close(done)
			}, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// nativeHints are those of an R1CS for which the solver has faster code of its own. It knows them by
// their functions' names, so a guard would turn that off.
var nativeHints = []string{
	"github.com/consensys/gnark/std/internal/logderivarg.countHint",
	"github.com/consensys/gnark/std/math/bits.nBits",
	"github.com/consensys/gnark/std/rangecheck.DecomposeHint",
}

// guardHints must be the last option. It leaves a missing hint for gnark to report.
func guardHints(ctx context.Context, system *constraint.System) solver.Option {
	return func(config *solver.Config) error {
		for id, name := range system.MHintsDependencies {
			hint, ok := config.HintFunctions[id]
			if ok && (!slices.Contains(nativeHints, name) || solver.GetHintName(hint) != name) {
				config.HintFunctions[id] = guard(ctx, "hint "+name, hint)
			}
		}
		return nil
	}
}

// guard makes a hint return an error when ctx has ended, when it would exit or panic, and when it leaves
// a nil output, on which the solver would panic.
func guard(ctx context.Context, title string, hint solver.Hint) solver.Hint {
	isGnarks := strings.HasPrefix(solver.GetHintName(hint), "github.com/consensys/gnark/")
	return func(field *big.Int, inputs, outputs []*big.Int) (err error) {
		defer func() {
			// The solver reads the outputs even after an error.
			for i := range outputs {
				if outputs[i] == nil {
					outputs[i] = new(big.Int)
					if err == nil {
						err = fmt.Errorf("%s set output %d to nil", title, i)
					}
				}
			}
		}()
		defer catch(&err, title)
		if err := ctx.Err(); err != nil {
			return err
		}
		if isGnarks { // they never exit, and are too many to get a goroutine each
			return hint(field, inputs, outputs)
		}
		var result error
		exitAsPanic(func() { result = hint(field, inputs, outputs) })
		return result
	}
}
