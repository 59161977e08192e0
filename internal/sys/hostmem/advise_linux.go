package hostmem

import (
	"os"

	"golang.org/x/sys/unix"
)

func adviseHugePages(buf []byte) {
	// Refused where transparent huge pages are off; small pages work too.
	_ = unix.Madvise(buf, unix.MADV_HUGEPAGE)
}

// DropPages advises the system to drop a range of a file from the page cache. The range must not be empty.
// Advice that is refused, as for a closed file, costs only speed.
func DropPages(file *os.File, offset, bytes int64) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.Fadvise(int(fd), offset, bytes, unix.FADV_DONTNEED) })
	}
}
