package vanilla

import (
	"errors"
	"strconv"
	"strings"
)

var errCutOff = errors.New("the input is cut off here: copy or generate it again")

// A fieldError says where in a nested value an error arose. Readers build the path
// as they unwind, so that success costs nothing.
type fieldError struct {
	path string
	err  error
}

func (e *fieldError) Error() string { return e.path + ": " + e.err.Error() }
func (e *fieldError) Unwrap() error { return e.err }

// within puts a field's name before err's path. It passes nil through.
func within(name string, err error) error {
	if err == nil {
		return nil
	}
	inner, ok := err.(*fieldError) //nolint:errorlint // a wrapped one has its path in the text already
	if !ok {
		return &fieldError{name, err}
	}
	if !strings.HasPrefix(inner.path, "[") {
		name += "."
	}
	return &fieldError{name + inner.path, inner.err}
}

// atIndex is within for an element of a list.
func atIndex(i int, err error) error {
	if err == nil {
		return nil
	}
	return within("["+strconv.Itoa(i)+"]", err)
}
