// Package infile reads files that a user has named. Any of them may be a pipe or a device, on
// which a plain open or read can wait for ever.
package infile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/kilnzk/kiln/internal/sys/wait"
)

// pipeTime is how long ReadSmall waits for what is not a regular file.
const pipeTime = 10 * time.Second

// OpenRegular opens a file that is read at offsets or more than once, and returns its size.
// Its errors are *fs.PathError.
func OpenRegular(path string) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	file, err = os.Open(path)
	return file, info.Size(), err
}

// ReadSmall returns a file's contents, cut off after limit bytes. A pipe or a device must end
// within ten seconds. If it does not, a goroutine stays behind until it does.
func ReadSmall(path string, limit int64) ([]byte, error) { return readSmall(path, limit, pipeTime) }

func readSmall(path string, limit int64, patience time.Duration) ([]byte, error) {
	read := func() ([]byte, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, limit))
	}
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		return read()
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience,
		fmt.Errorf("%s is a pipe or a device, and did not end within %v: name a regular file, or see to the program that writes it", path, patience))
	defer cancel()
	return wait.For(ctx, read, nil)
}
