//go:build peer

package main

import (
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A denseWitness is what bellperson's synthesis hands to the peer: every variable
// as a field element, and the products of the three matrices with them.
type denseWitness struct{ a, b, c, inputs, aux []fr.Element }

// expand lays w out for the peer, in pinned memory.
func expand(ctx context.Context, dev backend.Device, sys *r1cs.System, w *r1cs.Witness) (*denseWitness, error) {
	buf, err := allocPinned(dev, (3*sys.Rows+sys.Inputs+sys.Aux)*fr.Bytes)
	if err != nil {
		return nil, err
	}
	free := device.Values[fr.Element](buf)
	take := func(count int) (part []fr.Element) {
		part, free = free[:count], free[count:]
		return part
	}
	dense := &denseWitness{take(sys.Rows), take(sys.Rows), take(sys.Rows), take(sys.Inputs), take(sys.Aux)}

	wide := w.Wide[copy(dense.inputs, w.Wide):]
	for i := range dense.aux {
		if sys.IsWide.Get(i) {
			dense.aux[i], wide = wide[0], wide[1:]
		} else if w.Bits.Get(i) {
			dense.aux[i].SetOne()
		}
	}
	return dense, sys.Evaluate(ctx, w, dense.a, dense.b, dense.c)
}

// allocPinned returns zero bytes that stay pinned until the process ends.
func allocPinned(dev backend.Device, size int) ([]byte, error) {
	buf, err := hostmem.Alloc(size)
	if err == nil {
		hostmem.Touch(buf)
		err = dev.Pin(buf)
	}
	if err != nil {
		return nil, fmt.Errorf("pinning %d MiB: %w", size>>20, err)
	}
	return buf, nil
}
