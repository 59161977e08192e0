package gnark

import (
	"cmp"
	"fmt"
)

// catch turns a panic into an error. The caller's code runs on goroutines of the engine and of
// gnark's solver, where the caller could not recover it.
func catch(err *error, what string) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%s panicked: %v", what, value)
	}
}

// exitAsPanic calls the caller's code, and panics if that calls runtime.Goexit, as a test's Fatal
// does. Nothing stops an exit, and the solver would wait for the lost goroutine for ever, so f
// gets a goroutine of its own.
func exitAsPanic(f func()) {
	ended := make(chan any, 1)
	go func() {
		var failure any = "it called runtime.Goexit"
		defer func() { ended <- cmp.Or(recover(), failure) }()
		f()
		failure = nil
	}()
	if failure := <-ended; failure != nil {
		panic(failure)
	}
}

// A withheldError stands for a solver's error, which may show secret values, while that passes
// through the engine and so reaches its events and its log. Only Prove calls reveal.
type withheldError struct{ reveal func() error }

func (*withheldError) Error() string {
	return "solving failed; only the caller is told why, as the reason may show secret values"
}

func withhold(err *error) {
	if cause := *err; cause != nil {
		*err = &withheldError{func() error { return cause }}
	}
}
