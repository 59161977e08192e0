// Package wait has waits that end with a context.
package wait

import (
	"context"
	"time"
)

// Sleep reports whether the time has passed without ctx ending, and returns early if not.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// For waits for a call that cannot be interrupted, such as one into a driver or on a pipe. If ctx
// ends first it returns the cause, and leaves the call running. A result that comes after that
// goes to discard, unless that is nil.
func For[T any](ctx context.Context, call func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result)
	go func() {
		value, err := call()
		select {
		case results <- result{value, err}:
		case <-ctx.Done():
			if err == nil && discard != nil {
				discard(value)
			}
		}
	}()
	select {
	case r := <-results:
		return r.value, r.err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}
