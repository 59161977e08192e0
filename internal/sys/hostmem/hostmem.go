// Package hostmem allocates large buffers outside the Go heap. They never move,
// so they can be pinned, and they go back to the system as soon as they are freed.
package hostmem

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Alloc returns n zero bytes, page-aligned, on huge pages where the system has
// them. Pages take memory only once they are touched. Pass the same slice to Free.
func Alloc(n int) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	buf, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes of host memory: %w", n, err)
	}
	adviseHugePages(buf)
	return buf, nil
}

// Free unmaps a buffer from Alloc, which must no longer be pinned or in use.
func Free(buf []byte) {
	if cap(buf) > 0 {
		// Munmap fails only for a slice that Alloc did not return.
		_ = unix.Munmap(buf[:cap(buf)])
	}
}

// Touch faults in the pages of a new buffer on all cores. Pinning would otherwise
// do so on one, while holding the driver's lock.
func Touch(buf []byte) {
	const minShare = 32 << 20
	page := os.Getpagesize()
	share := max(minShare, len(buf)/runtime.GOMAXPROCS(0)) / page * page
	var wg sync.WaitGroup
	for start := 0; start < len(buf); start += share {
		part := buf[start:min(start+share, len(buf))]
		wg.Go(func() {
			for i := 0; i < len(part); i += page {
				part[i] = 0
			}
		})
	}
	wg.Wait()
}

// IsShortage reports whether err says that the system refused this process memory or a
// file descriptor, for which no file or card is to blame.
func IsShortage(err error) bool {
	return errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}
