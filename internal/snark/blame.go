package snark

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// ErrBadKey means that a key's contents are damaged.
var ErrBadKey = errors.New("bad proving key")

// These match ErrBadKey, and name what is at fault where that is no proving key.
const (
	ErrBadVerifyingKey otherKeyError = "bad verifying key"
	ErrBadSRS          otherKeyError = "bad SRS"
)

type otherKeyError string

func (e otherKeyError) Error() string { return string(e) }
func (otherKeyError) Unwrap() error   { return ErrBadKey }

// BlameKey makes err an ErrBadKey that names the file, unless the host's shortage is its cause.
func BlameKey(name string, err error) error {
	if pathErr, ok := err.(*fs.PathError); ok && pathErr.Path == name { //nolint:errorlint // a wrapper's own words must stay
		err = pathErr.Err
	}
	if hostmem.IsShortage(err) {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	kind := ErrBadKey
	switch filepath.Ext(name) {
	case ".vk":
		kind = ErrBadVerifyingKey
	case ".srs":
		kind = ErrBadSRS
	}
	return fmt.Errorf("%w %s: %w", kind, name, err)
}

// ErrChanged means that a key's file has been written to, or touched, since it was opened.
var ErrChanged = errors.New("changed in place while it was in use")

// mayPass lists the errors of a disk or a mount that say nothing of a file's contents.
var mayPass = []error{ErrChanged, syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT, syscall.ENOTCONN, syscall.EHOSTDOWN, syscall.EAGAIN}

// MayPass reports whether opening a key again might mend an error.
func MayPass(err error) bool {
	return slices.ContainsFunc(mayPass, func(kind error) bool { return errors.Is(err, kind) })
}

// Persist calls try again, over about five seconds, while its error may pass.
func Persist(ctx context.Context, try func() error) error {
	err := try()
	for _, pause := range []time.Duration{0, time.Second / 4, time.Second, 4 * time.Second} {
		if !MayPass(err) {
			break
		}
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
		err = try()
	}
	return err
}
