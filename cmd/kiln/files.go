package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// standardStream is the path that stands for standard input or output.
const standardStream = "-"

func inputName(path string) string {
	if path == standardStream {
		return "standard input"
	}
	return path
}

func outputName(path string) string {
	if path == standardStream {
		return "standard output"
	}
	return path
}

// interruptible returns when work or the command's context ends, and meanwhile says what it is
// waiting for. Opening, reading or writing a pipe cannot be cancelled, so work may be left
// running until the process exits.
func interruptible[T any](cmd *cobra.Command, step string, work func() (T, error)) (T, error) {
	p := newProgress(cmd)
	defer p.stop()
	p.step(plain.Text(step))
	return wait.For(cmd.Context(), work, nil)
}

// withInput calls read on a file, a pipe or standard input, until the command is interrupted.
func withInput[T any](cmd *cobra.Command, path string, read func(io.Reader) (T, error)) (T, error) {
	return interruptible(cmd, "Reading "+inputName(path), func() (none T, _ error) {
		if path == standardStream {
			return read(cmd.InOrStdin())
		}
		file, err := os.Open(path)
		if err != nil {
			return none, err
		}
		defer file.Close()
		return read(file)
	})
}

// readInput returns the contents of an input of at most vanilla.MaxBytes.
func readInput(cmd *cobra.Command, path string) ([]byte, error) {
	return withInput(cmd, path, func(input io.Reader) ([]byte, error) {
		size := int64(64 << 10) // a guess, doubled while there is more
		if file, ok := input.(*os.File); ok {
			if info, err := file.Stat(); err == nil {
				size = max(size, info.Size())
			}
		}
		for data := []byte(nil); ; size = max(min(2*size, vanilla.MaxBytes), size+1) {
			if err := checkInputSize(size); err != nil {
				return nil, fmt.Errorf("%s %w", inputName(path), err)
			}
			data = append(make([]byte, 0, size+1), data...)
			n, err := io.ReadFull(input, data[len(data):cap(data)])
			if data = data[:len(data)+n]; errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return data, nil
			} else if err != nil {
				return nil, err
			}
		}
	})
}

// checkInputSize refuses what the Go runtime would fail to allocate, which ends the process.
func checkInputSize(size int64) error {
	if size > vanilla.MaxBytes {
		return vanilla.ErrTooLarge
	}
	return checkMemory(3 * size) // the file, its decoded base64, and the values read from that
}

func checkMemory(need int64) error {
	if limit, err := memlimit.Host(); err == nil && need > limit.Bytes {
		return fmt.Errorf("takes %s of memory to read, and %s allows %s", bytesize.Format(need), limit.Source, bytesize.Format(limit.Bytes))
	}
	trial, err := unix.Mmap(-1, 0, int(need), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("takes %s of memory to read, which this process cannot have: check the file, and `ulimit -v`", bytesize.Format(need))
	}
	return unix.Munmap(trial)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
