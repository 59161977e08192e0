package atomicfile

import (
	"cmp"
	"os"
)

// A Log is written as PATH.partial, which can be read meanwhile and which a killed
// process leaves behind. Close renames it to PATH, unless a write failed or there
// was none. As with WriteFile, a device or a pipe is written to directly.
type Log struct {
	path, partial string
	file          *os.File
	err           error // the first; nothing is written after it
}

// NewLog returns a log that is to become path. It is not safe for concurrent use.
func NewLog(path string) *Log {
	path, special := resolve(path)
	if special {
		return &Log{path: path, partial: path}
	}
	return &Log{path: path, partial: path + ".partial"}
}

func (l *Log) Write(data []byte) (n int, err error) {
	if l.file == nil && l.err == nil {
		l.file, l.err = os.OpenFile(l.partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, permissions)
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
	case l.partial == l.path:
		return cmp.Or(l.err, l.file.Close())
	}
	if err := cmp.Or(l.err, l.file.Sync(), l.file.Close()); err != nil {
		return err
	}
	return os.Rename(l.partial, l.path)
}
