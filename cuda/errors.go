package cuda

import (
	"fmt"
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

// codeOutOfMemory is a value of cudaError_t.
const codeOutOfMemory = 2

// stickyCodes are those after which driver_types.h says that the process must be launched again:
// a contained error, an illegal address, a timeout, and the other faults of a kernel or of MPS.
var stickyCodes = []int{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

// errorOf names the call that has returned a code other than zero.
func errorOf(code int, text, doing string) error {
	if code == codeOutOfMemory {
		return fmt.Errorf("%s: %w", doing, device.ErrOutOfMemory)
	}
	err := fmt.Errorf("%s: CUDA error %d: %s", doing, code, text)
	if slices.Contains(stickyCodes, code) {
		return fmt.Errorf("%w; %w", err, device.ErrLost)
	}
	return err
}
