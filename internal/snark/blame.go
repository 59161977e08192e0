package snark

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/kilnzk/kiln/internal/sys/hostmem"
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
