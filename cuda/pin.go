//go:build cuda

package cuda

// #include "kiln_cuda.h"
import "C"

import (
	"fmt"
	"iter"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// pieceBytes is the most that is pinned in one call. Early Linux 6.11 refuses over 2 GiB.
const pieceBytes = 1 << 30

// pieces yields the parts of buf, with their offsets, between the addresses that are multiples
// of pieceBytes. So a transfer of any part of a pinned buffer is cut where the pinning was: CUDA
// refuses a copy that spans two registrations.
func pieces(buf []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for offset := 0; offset < len(buf); {
			rest := buf[offset:]
			size := min(len(rest), pieceBytes-int(uintptr(start(rest))%pieceBytes))
			if !yield(offset, rest[:size]) {
				return
			}
			offset += size
		}
	}
}

func (c *card) Pin(buf []byte) error {
	for offset, piece := range pieces(buf) {
		if err := c.call("pin host memory", func() C.int { return C.kiln_pin(c.device, start(piece), C.uint64_t(len(piece))) }); err != nil {
			_ = c.Unpin(buf[:offset])
			return fmt.Errorf("at byte %d of %d: %s", offset, len(buf), err.Error()) // It is not the card's memory that is short.
		}
	}
	return nil
}

// Unpin keeps the addresses of a piece that it fails to unpin from being reused. If this card's context
// is lost, the others still hold the registration, and would read the old pages for any new buffer at the
// same address.
func (c *card) Unpin(buf []byte) (err error) {
	for _, piece := range pieces(buf) {
		if failure := c.call("unpin host memory", func() C.int { return C.kiln_unpin(c.device, start(piece)) }); failure != nil {
			hostmem.Keep(piece)
			err = failure
		}
	}
	return err
}

func (c *card) Mapped(buf []byte) (device.Ptr, error) {
	var first device.Ptr
	for offset, piece := range pieces(buf) {
		var address C.kiln_ptr
		if err := c.call("map host memory", func() C.int { return C.kiln_mapped_address(c.device, start(piece), &address) }); err != nil {
			return 0, err
		}
		if offset == 0 {
			first = device.Ptr(address)
		}
		if device.Ptr(address) != first.Add(offset) {
			return 0, fmt.Errorf("map %d bytes of host memory: this driver gives its pieces separate addresses; use a card that can hold them", len(buf))
		}
	}
	return first, nil
}
