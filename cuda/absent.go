//go:build !cuda || !cgo

package cuda

import (
	"fmt"

	"github.com/kilnzk/kiln/internal/device"
)

var errNotBuilt = fmt.Errorf("%w: this build has no CUDA support; install the CUDA toolkit and build with -tags cuda", ErrUnavailable)

func findCards() ([]device.Card, error) { return nil, errNotBuilt }

func driverVersion() (int, error) { return 0, errNotBuilt }
