package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// lockFile is the lock of Curio and Lotus in the key folder: an empty file, all of which its
// holder locks with fcntl, and removes before letting go. They download in place under it.
const lockFile = "fetch.lock"

func (f *fetcher) lockPath() string { return filepath.Join(f.Dir, lockFile) }

// anotherHoldsTheLock looks without taking it. Closing the file would release this process's own
// lock, so it is not for use under that.
func (f *fetcher) anotherHoldsTheLock() bool {
	file, err := os.OpenFile(f.lockPath(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}

// lock keeps other fetches out of the folder. It keeps a node out only if that will then find all
// its files: once Curio has waited for the lock it never downloads, and checks those that are
// missing for ever. Otherwise both may download a file, and kiln's takes the place of the node's.
func (f *fetcher) lock(ctx context.Context) (unlock func(), err error) {
	folder, err := os.Open(f.Dir)
	if err != nil {
		return nil, err
	}
	var nodes *os.File
	err = f.await(ctx, func() (taken bool, err error) {
		// A file system that cannot lock a folder gives another error, and goes without.
		if errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return false, nil
		}
		if slices.ContainsFunc(f.NodeFiles, f.leavesOut) {
			return !f.anotherHoldsTheLock(), nil
		}
		nodes, err = tryLock(f.lockPath())
		return nodes != nil, err
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("locking the key folder: %w", err), folder.Close())
	}
	return func() {
		if nodes != nil {
			_ = os.Remove(f.lockPath()) // one that stays does no harm
			_ = nodes.Close()
		}
		_ = folder.Close()
	}, nil
}

func (f *fetcher) leavesOut(file params.File) bool {
	info, err := os.Stat(filepath.Join(f.Dir, file.Name))
	return !slices.Contains(f.Files, file) && (err != nil || !file.MayHave(info.Size()))
}

func (f *fetcher) await(ctx context.Context, try func() (done bool, err error)) error {
	for told := false; ; told = true {
		if done, err := try(); done || err != nil {
			return err
		}
		if !told {
			f.Note("another program is fetching into %s; waiting for it", f.Dir)
		}
		if !wait.Sleep(ctx, f.firstPause) {
			return ctx.Err()
		}
	}
}

// tryLock returns nil if another process has the lock, or has just removed its file. A node opens
// that file for writing, also to wait for it, so every user may.
func tryLock(path string) (*os.File, error) {
	file, err := openOwned(path, os.O_RDWR|os.O_CREATE, 0o666)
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
