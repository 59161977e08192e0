// Package hostmem allocates large buffers outside the Go heap. They never move,
// so they can be pinned, and they go back to the system as soon as they are freed.
package hostmem

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"unsafe"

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

// kept holds the addresses that Keep was given, until their buffers are freed.
var kept struct {
	sync.Mutex
	addresses []uintptr
}

func addressOf(buf []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buf))) }

// Keep marks a part of a buffer that could not be unpinned. Free then leaves the buffer
// mapped, so that no later one gets addresses for which a driver has other pages.
func Keep(part []byte) {
	kept.Lock()
	defer kept.Unlock()
	kept.addresses = append(kept.addresses, addressOf(part))
}

// takeKept reports whether Keep marked any part of buf, and forgets those marks.
func takeKept(buf []byte) bool {
	kept.Lock()
	defer kept.Unlock()
	before := len(kept.addresses)
	kept.addresses = slices.DeleteFunc(kept.addresses, func(address uintptr) bool { return address-addressOf(buf) < uintptr(len(buf)) })
	return len(kept.addresses) < before
}

// Free releases a buffer from Alloc, which must no longer be pinned or in use.
func Free(buf []byte) {
	if buf = buf[:cap(buf)]; len(buf) == 0 {
		return
	}
	// These fail only for a slice that Alloc did not return.
	if takeKept(buf) {
		_ = unix.Madvise(buf, unix.MADV_DONTNEED)
	} else {
		_ = unix.Munmap(buf)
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
