//go:build !(cuda && cgo && linux)

package sensors

import (
	"fmt"

	"github.com/kilnzk/kiln/engine"
)

func openNVML([]engine.DeviceStatus) (*Monitor, error) {
	return nil, fmt.Errorf("%w: this build has no CUDA support", ErrUnavailable)
}
