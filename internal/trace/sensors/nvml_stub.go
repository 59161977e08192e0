//go:build !(cuda && cgo && linux)

package sensors

import (
	"fmt"

	"github.com/kilnzk/kiln/internal/device"
)

func openNVML([]device.Info) (*Monitor, error) {
	return nil, fmt.Errorf("%w: this build has no CUDA support", ErrUnavailable)
}
