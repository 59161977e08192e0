//go:build !linux

package atomicfile

import (
	"errors"
	"os"
)

func openUnnamed(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func linkUnnamed(*os.File, string) error { return errors.ErrUnsupported }

func mapInMemoryFile(*os.File, int64) []byte { return nil }

func populate([]byte) (release func()) { return func() {} }
