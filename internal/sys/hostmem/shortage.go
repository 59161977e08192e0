package hostmem

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// The engine exports and documents these two.
var (
	ErrOutOfMemory = errors.New("out of memory")
	ErrShortage    = errors.New("the host is short of memory or file descriptors")
)

// IsShortage reports whether err says that the system refused this process memory or a
// file descriptor, for which no file or card is to blame.
func IsShortage(err error) bool {
	return errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

// A Shortage matches ErrShortage and ErrOutOfMemory, and names the remedy. It does not
// unwrap, since a layer below may have blamed the key or the card.
type Shortage struct{ Cause error }

func (s Shortage) Error() string {
	return fmt.Sprintf("%v: %v; free some, or raise the process's limits", ErrShortage, s.Cause)
}

// Is is for errors.Is.
func (Shortage) Is(target error) bool { return target == ErrShortage || target == ErrOutOfMemory }
