// Package cpu proves on the processor, with gnark-crypto. It is the backend of
// machines without a card, and the oracle that the kernels are tested against.
package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/multiexp"
	"github.com/kilnzk/kiln/internal/snark"
)

// Open returns the CPU as a device. It has no memory of its own: all that it
// holds is reserved through KeyRequest.ReserveHost.
func Open() backend.Device { return cpuDevice{} }

type cpuDevice struct{}

func (cpuDevice) Info() device.Info {
	return device.Info{Name: fmt.Sprintf("CPU (%d threads)", runtime.GOMAXPROCS(0))}
}

func (cpuDevice) Memory() (used, peak int64) { return 0, 0 }

func (cpuDevice) Pin([]byte) error   { return nil }
func (cpuDevice) Unpin([]byte) error { return nil }
func (cpuDevice) Probe() error       { return nil }

// Stalled is zero: the CPU is slow, but does not hang.
func (cpuDevice) Stalled() time.Duration { return 0 }

func (cpuDevice) PlanKey(req backend.KeyRequest) (backend.Placement, error) {
	spec, variables := req.Key, req.Key.Scalars
	if spec.H == frontend.Derived {
		return backend.Placement{}, errors.New("the CPU does not prove with derived keys")
	}
	if sys := backend.SystemOf(spec); sys != nil {
		variables = sys.Aux
	}
	return backend.Placement{HostBytes: int64(keyBytes(spec) + heapBytes(spec.LogDomain, variables))}, nil
}

func (cpuDevice) NewMultiplier() (snark.Multiplier, error) { return newMultiplier(), nil }

func (cpuDevice) Close() error { return nil }

// keyBytes returns the size of the vectors a, b and c, and of the points if they must be decoded.
func keyBytes(spec *frontend.KeySpec) int {
	size := 3 * fr.Bytes << spec.LogDomain
	if spec.Encoding != frontend.Native {
		size += int(backend.TotalBytes(spec))
	}
	return size
}

// heapBytes estimates what a run takes from the Go heap: gnark-crypto's twiddles
// and coset table, or the digits of one batch and its gathered points.
func heapBytes(logDomain, variables int) int {
	n := 1 << logDomain
	return max(2*fr.Bytes*n, 256*min(multiexp.BatchPoints, max(n, variables)))
}
