package atomicfile

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openUnnamed opens a file in dir that has no name until linkUnnamed.
func openUnnamed(dir string) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, permissions)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(descriptorPath(file)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func linkUnnamed(file *os.File, path string) error {
	return unix.Linkat(unix.AT_FDCWD, descriptorPath(file), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func descriptorPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// mapInMemoryFile maps a file on tmpfs, where write(2) holds the file's lock
// while it copies but page faults run in parallel: 16 threads put 5.3 GiB/s,
// against 3.2 by pwrite. Otherwise it returns nil.
func mapInMemoryFile(file *os.File, size int64) []byte {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &stat) != nil || stat.Type != unix.TMPFS_MAGIC {
		return nil
	}
	mapping, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil
	}
	return mapping
}

// populate faults pages of a shared mapping in with one call. release takes
// them out of the process's resident set again; the file keeps their contents.
// Both are hints, which an old kernel may refuse.
func populate(pages []byte) (release func()) {
	_ = unix.Madvise(pages, unix.MADV_POPULATE_WRITE)
	return func() { _ = unix.Madvise(pages, unix.MADV_DONTNEED) }
}
