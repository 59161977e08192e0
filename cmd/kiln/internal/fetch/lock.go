package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lockFile is the lock of Curio and Lotus in the key folder: an empty file, all of which its
// holder locks with fcntl, and removes before letting go. They download in place under it.
const lockFile = "fetch.lock"

// lock waits for the folder's lock.
func (f *fetcher) lock(ctx context.Context) (unlock func(), err error) {
	path := filepath.Join(f.Dir, lockFile)
	for told := false; ; told = true {
		file, err := tryLock(path)
		if err != nil {
			return nil, fmt.Errorf("locking the key folder: %w", err)
		}
		if file != nil {
			return func() {
				_ = os.Remove(path) // one that stays does no harm
				_ = file.Close()
			}, nil
		}
		if !told {
			f.Note("another program is fetching into this folder, and holds %s; waiting for it", path)
		}
		if err := pause(ctx, f.firstPause); err != nil {
			return nil, err
		}
	}
}

// tryLock returns nil if another process has the lock, or has just removed its file.
func tryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil && isAt(file, path) {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = nil
	}
	return nil, err
}

func isAt(file *os.File, path string) bool {
	held, heldErr := file.Stat()
	named, namedErr := os.Stat(path)
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}
