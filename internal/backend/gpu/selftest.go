package gpu

import (
	"context"

	"github.com/kilnzk/kiln/internal/backend/gpu/selftest"
)

// TestKernels makes the device a backend.KernelTester. The memory that it borrows is not
// counted in the device's peak.
func (d *cudaDevice) TestKernels(ctx context.Context) error {
	available, err := d.memory.Available()
	if err == nil {
		err = selftest.Run(ctx, d.card, available)
	}
	return err
}
