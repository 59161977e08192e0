package hostmem

import "golang.org/x/sys/unix"

func adviseHugePages(buf []byte) {
	// Refused where transparent huge pages are off; small pages work too.
	_ = unix.Madvise(buf, unix.MADV_HUGEPAGE)
}
