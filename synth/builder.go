package synth

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// A Definition describes a circuit, and one assignment of it, by calling the
// builder. Which calls it makes must not depend on the values.
type Definition func(b *Builder)

// A Builder receives a circuit's variables and constraints. It is valid only
// during the call that it is passed to, and only on that goroutine.
//
// Its methods return no errors: misuse ends the definition, and is returned by
// [Compile] or [Circuit.Assign].
type Builder struct {
	rec       *recorder  // set while compiling
	filler               // set while assigning
	iteration *iteration // of the innermost Repeat, or nil
}

// Compiling reports whether constraints are being recorded rather than values. A
// gadget may use it to skip the work that only one of the two needs.
func (b *Builder) Compiling() bool { return b.rec != nil }

// Begin opens a scope, whose name appears in errors about the constraints up to
// the matching [Builder.End]. Scopes nest.
func (b *Builder) Begin(name string) {
	if b.rec != nil {
		b.rec.scopes.begin(name, b.rec.at.Row)
	}
}

// End closes the innermost scope.
func (b *Builder) End() {
	if b.rec != nil {
		b.rec.scopes.end(b.rec.at.Row)
	}
}

// Fail ends the definition, and makes [Compile] or [Circuit.Assign] return err.
func (b *Builder) Fail(err error) {
	if err == nil {
		err = errors.New("synth: the definition failed")
	}
	panic(failure{err})
}

// A failure unwinds a definition to the nearest catch.
type failure struct{ err error }

func failf(format string, args ...any) {
	panic(failure{fmt.Errorf("synth: "+format, args...)})
}

// catch runs f and returns its failure. Other panics become errors too, because
// the caller could not recover those that happen on a worker's goroutine.
func catch(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.err
		default:
			err = fmt.Errorf("synth: the definition panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	f()
	return nil
}
