//go:build !(cuda && cgo && linux)

package sensors

import (
	"fmt"

	"github.com/kilnzk/kiln/internal/backend"
)

func openNVML([]backend.Info) (*Monitor, error) {
	return nil, fmt.Errorf("%w: this build has no CUDA support", ErrUnavailable)
}
