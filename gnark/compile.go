package gnark

import (
	"errors"
	"sync/atomic"

	"github.com/kilnzk/kiln/gnark/internal/tape"
)

// A compilation compiles a circuit to a program of package tape, kiln's solver, in the background. It
// also tracks whether that can be used.
type compilation struct {
	done chan struct{}
	// These are set before done is closed. A system that the tape does not support has no program.
	program  *tape.Program
	isNarrow bool // the program has little parallelism

	faults      atomic.Int32 // consecutive witnesses that only gnark's solver got right
	unsupported atomic.Bool  // the last call had hints that the tape does not support
}

// maxTapeFaults is the number of faults after which the tape is no longer used. That bounds the time
// that it wastes if it misreads a hint of another version of gnark.
const maxTapeFaults = 3

func startCompiling(c *circuit) *compilation {
	compiled := &compilation{done: make(chan struct{})}
	go func() {
		defer close(compiled.done)
		if program, err := tape.Compile(c.curve.id(), c.system, elements(c.curve.coefficients())); err == nil {
			effort := program.Effort()
			compiled.program, compiled.isNarrow = program, effort.Work < 4*effort.Span
		}
	}()
	return compiled
}

func (c *compilation) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// usable returns the program, or nil if gnark's solver must serve.
func (c *compilation) usable() *tape.Program {
	if !c.isDone() || c.faults.Load() >= maxTapeFaults {
		return nil
	}
	return c.program
}

// keepsFewCoresBusy is false while compiling: more of gnark's solvers would only delay that, and take memory.
func (c *compilation) keepsFewCoresBusy() bool {
	return c.isDone() && (c.usable() == nil || c.isNarrow || c.unsupported.Load())
}

// noteSolve takes the error of a program's Solve, and reports whether it may be the tape's fault.
func (c *compilation) noteSolve(err error) (failed bool) {
	unsupported := errors.Is(err, tape.ErrUnsupported)
	c.unsupported.Store(unsupported)
	return err != nil && !unsupported
}
