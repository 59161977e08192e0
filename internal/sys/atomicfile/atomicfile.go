// Package atomicfile writes files that appear whole or not at all, also on a
// full disk or when the process is killed.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"golang.org/x/sys/unix"
)

// WriteFile writes data to path, replacing any file there, whose owner and mode it keeps. A
// symbolic link is followed. A device or a pipe, such as /dev/stdout, is simply written to.
func WriteFile(path string, data []byte) error {
	path, special := resolve(path)
	if special {
		return os.WriteFile(path, data, permissions)
	}
	f, err := create(path, true)
	if err != nil {
		return err
	}
	return f.finish(data)
}

// resolve follows symbolic links, and reports whether something is there that a
// file must not replace.
func resolve(path string) (target string, special bool) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return path, true
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target, false
	}
	return path, false
}

// WriteNewFile is WriteFile for a path that must not exist. If it does, the
// error wraps fs.ErrExist.
func WriteNewFile(path string, data []byte) error {
	f, err := CreateNew(path, int64(len(data)))
	if err != nil {
		return err
	}
	return f.finish(data)
}

// CheckWritable reports, ahead of long work, whether WriteFile could create path.
func CheckWritable(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return failure(path, unix.EISDIR)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	f, err := create(path, true)
	if err != nil {
		return err
	}
	f.Discard()
	return nil
}

const permissions = 0o666 // less the umask

// A File is invisible until Commit.
type File struct {
	path    string
	replace bool
	file    *os.File
	// temporary is the file's name meanwhile. Where the file system allows it has
	// none, so that a killed process leaves nothing behind.
	temporary string
	// mapping, if not nil, takes the writes.
	mapping []byte
}

// CreateNew starts a file of the given size at a path that must not exist, now
// or at Commit; if it does, the error wraps fs.ErrExist. Call Discard in any case.
func CreateNew(path string, size int64) (*File, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, failure(path, fs.ErrExist)
	}
	f, err := create(path, false)
	if err != nil {
		return nil, err
	}
	if err := f.resize(size); err != nil {
		f.Discard()
		return nil, failure(path, err)
	}
	return f, nil
}

func create(path string, replace bool) (f *File, err error) {
	if file, unnamedErr := openUnnamed(filepath.Dir(path)); unnamedErr == nil {
		f = &File{path: path, replace: replace, file: file}
	} else if f, err = createNamed(path, replace); err != nil {
		return nil, err
	}
	f.Resemble(path)
	return f, nil
}

// Resemble gives the file the owner and the mode of another, if that exists.
func (f *File) Resemble(model string) {
	if info, err := os.Stat(model); err == nil {
		SetAccess(f.file, info, info.Mode().Perm())
	}
}

// SetAccess gives a file a mode, and the user and group that own another file, as far as this user
// and the file system allow.
func SetAccess(file *os.File, owned fs.FileInfo, mode fs.FileMode) {
	owner := owned.Sys().(*syscall.Stat_t)
	_ = file.Chown(-1, int(owner.Gid)) // which any member of the group may do
	_ = file.Chmod(mode)
	_ = file.Chown(int(owner.Uid), -1)
}

func createNamed(path string, replace bool) (*File, error) {
	temporary := temporaryName(path)
	file, err := os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return nil, failure(path, err)
	}
	return &File{path: path, replace: replace, file: file, temporary: temporary}, nil
}

func temporaryName(path string) string {
	return filepath.Join(filepath.Dir(path), ".kiln-"+rand.Text()+".partial")
}

func (f *File) resize(size int64) error {
	if free, known := FreeBytes(filepath.Dir(f.path)); known && free < size {
		return fmt.Errorf("%w: it needs %d bytes, and %d are free", unix.ENOSPC, size, free)
	}
	if err := f.file.Truncate(size); err != nil {
		return err
	}
	f.mapping = mapInMemoryFile(f.file, size)
	return nil
}

// FreeBytes returns the room that this user has on a folder's file system.
func FreeBytes(dir string) (free int64, known bool) {
	var stat unix.Statfs_t
	// A file system that does not know its size reports no blocks at all.
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), true
}

// Put writes data at offset, within the file's size. Concurrent calls run in parallel.
func (f *File) Put(data []byte, offset int64) (err error) {
	if f.mapping != nil {
		err = copyToMapping(f.mapping, data, int(offset))
	} else {
		_, err = f.file.WriteAt(data, offset)
	}
	return failure(f.path, err)
}

// copyToMapping turns the fault that a full file system raises into an error.
func copyToMapping(mapping, data []byte, offset int) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = unix.ENOSPC
		default:
			panic(r)
		}
	}()
	pages := mapping[offset-offset%os.Getpagesize() : offset+len(data)]
	defer populate(pages)()
	copy(mapping[offset:], data)
	return nil
}

func (f *File) finish(data []byte) error {
	defer f.Discard()
	if err := f.Put(data, 0); err != nil {
		return err
	}
	return f.Commit()
}

// Flush writes the file to storage, which leaves Commit little to wait for.
func (f *File) Flush() error { return failure(f.path, f.file.Sync()) }

// Commit flushes the file to storage and gives it its name.
func (f *File) Commit() error {
	if err := f.Flush(); err != nil {
		return err
	}
	if err := f.link(); err != nil {
		return failure(f.path, err)
	}
	// Without this a power cut could lose the name, though never the contents.
	// Some file systems cannot sync a folder.
	if dir, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

func (f *File) link() error {
	if f.temporary == "" {
		err := linkUnnamed(f.file, f.path)
		if !f.replace || !errors.Is(err, fs.ErrExist) {
			return err
		}
		f.temporary = temporaryName(f.path)
		if err := linkUnnamed(f.file, f.temporary); err != nil {
			return err
		}
	}
	if !f.replace {
		// Unlike a rename, a link refuses to replace a file. Where there are no
		// links, looking first is the best that can be done.
		if os.Link(f.temporary, f.path) == nil {
			return nil
		}
		if _, err := os.Lstat(f.path); err == nil {
			return fs.ErrExist
		}
	}
	return os.Rename(f.temporary, f.path)
}

// Discard frees the file's resources and, unless it was committed, removes it.
func (f *File) Discard() {
	if f.mapping != nil {
		_ = unix.Munmap(f.mapping)
		f.mapping = nil
	}
	_ = f.file.Close()
	if f.temporary != "" {
		_ = os.Remove(f.temporary)
	}
}

// failure makes err, if there is one, name the file's final path and no other.
func failure(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}
