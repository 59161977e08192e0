package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// ErrBusy is wrapped by Resume's error while another Partial for the path is open.
var ErrBusy = errors.New("another process is making this file")

// A Partial is a file that takes several runs to make. Until Commit it is .NAME.partial, beside its
// future name, where it outlasts Close or a kill. It is locked while it is open.
type Partial struct {
	*os.File
	future File
}

// PartialPath returns the name under which path is kept while it is unfinished.
func PartialPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".partial")
}

// Resume opens what an earlier run has left for path, or else an empty file. With replace, Commit
// replaces a regular file at path, following a symbolic link. Otherwise path must not exist, as for
// CreateNew.
func Resume(path string, replace bool) (*Partial, error) {
	target, special := resolve(path)
	inTheWay := func() bool {
		_, err := os.Lstat(path)
		return special || !replace && err == nil
	}
	if inTheWay() {
		return nil, failure(path, fs.ErrExist)
	}
	p, err := lockPartial(target, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if p.future.replace = replace; inTheWay() { // The lock's last holder has just finished.
		p.Discard()
		return nil, failure(path, fs.ErrExist)
	}
	return p, nil
}

// RemovePartial removes what an earlier run has left for path, unless that is in use.
func RemovePartial(path string) {
	target, _ := resolve(path)
	if p, err := lockPartial(target, 0); err == nil {
		p.Discard()
	}
}

func lockPartial(path string, flag int) (*Partial, error) {
	name := PartialPath(path)
	for {
		// Root may be working in the folder of a user, who could have put a link there.
		file, err := os.OpenFile(name, os.O_RDWR|unix.O_NOFOLLOW|flag, permissions)
		if err != nil {
			if _, statErr := os.Lstat(name); statErr == nil {
				return nil, fmt.Errorf("%w; make that unfinished file writable, or remove it", err)
			}
			return nil, failure(path, err)
		}
		p := &Partial{file, File{path: path, file: file, temporary: name}}
		usable, err := p.lock()
		if usable {
			return p, nil
		}
		if _ = file.Close(); err != nil {
			return nil, err
		}
	}
}

// lock reports false without an error if the name must be opened again.
func (p *Partial) lock() (usable bool, err error) {
	switch err := unix.Flock(int(p.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return false, fmt.Errorf("%s: %w; wait for it, or stop it", p.future.path, ErrBusy)
	case err != nil:
		return false, fmt.Errorf("lock %s: %w; write to a file system that has locks", p.Name(), err)
	}
	info, err := p.Stat()
	switch {
	case err != nil || !p.HasItsName(): // The last holder has committed or discarded it.
		return false, err
	case !info.Mode().IsRegular():
		return false, fmt.Errorf("%s is not a regular file; remove it", p.Name())
	case info.Sys().(*syscall.Stat_t).Nlink > 1: // A kill just after Commit leaves a finished file so.
		return false, os.Remove(p.Name())
	}
	return true, nil
}

// HasItsName reports whether the file is still .NAME.partial.
func (p *Partial) HasItsName() bool {
	held, heldErr := p.Stat()
	named, namedErr := os.Lstat(p.Name())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

// Resize sets the file's size, if the disk has room for all of it.
func (p *Partial) Resize(size int64) error {
	info, err := p.Stat()
	if err != nil {
		return err
	}
	taken := 512 * info.Sys().(*syscall.Stat_t).Blocks
	// A file that has its size may be compressed, or never be filled, so only its writes can tell.
	if free, known := FreeBytes(filepath.Dir(p.Name())); known && size > info.Size() && taken+free < size {
		return failure(p.future.path, fmt.Errorf("%w: it needs %s while it is being made, and there is room for %s",
			unix.ENOSPC, bytesize.Format(size), bytesize.Format(taken+free)))
	}
	return p.Truncate(size)
}

// Resemble is a File's.
func (p *Partial) Resemble(model string) { p.future.Resemble(model) }

// Flush writes the file to storage. It fails if the file has been removed, after which its name may
// be another process's.
func (p *Partial) Flush() error {
	if err := p.Sync(); err != nil {
		return err
	}
	if !p.HasItsName() {
		return fmt.Errorf("%s was removed while it was being written; start again", p.Name())
	}
	return nil
}

// Commit flushes the file to storage and gives it its name. Call Discard afterwards.
func (p *Partial) Commit() error {
	if err := p.Flush(); err != nil {
		return err
	}
	return p.future.Commit()
}

// Discard closes the file and, unless it was committed, removes it.
func (p *Partial) Discard() {
	if p.HasItsName() {
		_ = os.Remove(p.Name())
	}
	_ = p.Close()
}
