package gpu

import (
	"context"
	"fmt"

	"github.com/kilnzk/kiln/internal/backend/gpu/selftest"
	"github.com/kilnzk/kiln/internal/device"
)

// TestKernels makes the device a backend.KernelTester. The memory that it borrows is not
// counted in the device's peak.
func (d *cudaDevice) TestKernels(ctx context.Context) error {
	available, err := d.memory.Available()
	if err == nil {
		err = selftest.Run(ctx, d.card, device.BLS12381, available)
	}
	return err
}

// testCurve runs the self-test of BN254's kernels before the first key that needs them, so that a
// card which never has one does not load them. No key takes the memory that it borrows meanwhile.
func (d *cudaDevice) testCurve(ctx context.Context, curve device.Curve) error {
	if curve != device.BN254 {
		return nil
	}
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	if d.testedBN254 {
		return nil
	}
	available, err := d.memory.Available()
	if err == nil {
		err = selftest.Run(ctx, d.card, curve, available)
	}
	if d.testedBN254 = err == nil; err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return d.classify(fmt.Errorf("its %v kernels failed their self-test; try the kernel set \"words\": %w", curve, err))
}

// pickKernels returns the card tuned to its fastest kernels, among those that the options allow.
func pickKernels(card device.Card, options Options) (device.Card, error) {
	kernels, timed, err := card.Properties().Tuning.WithKernels(options.Kernels)
	if card = card.Retuned(kernels); err != nil || !timed {
		return card, err
	}
	if err := card.Open(); err != nil {
		return nil, device.Classify(card, err)
	}
	available, err := memoryWithin(card, options.MemoryLimit).Available()
	if err == nil {
		kernels, err = selftest.Pick(card, available)
	}
	return card.Retuned(kernels), device.Classify(card, err)
}
