package atomicfile

import (
	"cmp"
	"os"
)

// A Log grows in plain sight as PATH.partial, where a killed process leaves it, and
// replaces PATH when it is closed whole. One that is never written to replaces
// nothing. As with WriteFile, a device or a pipe is simply written to.
type Log struct {
	path, growing string
	file          *os.File
	err           error // the first; nothing is written after it
}

// NewLog returns a log that is to become path. It is not safe for concurrent use.
func NewLog(path string) *Log {
	path, special := resolve(path)
	if special {
		return &Log{path: path, growing: path}
	}
	return &Log{path: path, growing: path + ".partial"}
}

func (l *Log) Write(data []byte) (n int, err error) {
	if l.file == nil && l.err == nil {
		l.file, l.err = os.OpenFile(l.growing, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, permissions)
	}
	if l.err == nil {
		n, l.err = l.file.Write(data)
	}
	return n, l.err
}

// Close gives the log its name, or else returns its first error.
func (l *Log) Close() error {
	switch {
	case l.file == nil:
		return l.err
	case l.growing == l.path:
		return cmp.Or(l.err, l.file.Close())
	}
	if err := cmp.Or(l.err, l.file.Sync(), l.file.Close()); err != nil {
		return err
	}
	return os.Rename(l.growing, l.path)
}
