// Package cpu proves on the processor, with gnark-crypto. It is the backend of
// machines without a card, and the oracle that the kernels are tested against.
package cpu

import (
	"fmt"
	"runtime"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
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

func (cpuDevice) Pin([]byte) (unpin func(), err error) { return func() {}, nil }

func (cpuDevice) PlanKey(req backend.KeyRequest) (backend.Placement, error) {
	if req.Solved != nil {
		return backend.Placement{HostBytes: int64(workspaceBytes(req.Solved.LogDomain) + heapBytes(req.Solved.LogDomain, req.Solved.Wires))}, nil
	}
	if req.Form != snark.Plain {
		return backend.Placement{}, fmt.Errorf("the CPU does not prove with %v keys", req.Form)
	}
	return backend.Placement{HostBytes: int64(keyBytes(req.System) + heapBytes(req.System.LogDomain(), req.System.Aux))}, nil
}

func (cpuDevice) NewMultiplier() (snark.Multiplier, error) { return newMultiplier(), nil }

func (cpuDevice) Close() error { return nil }

// workspaceBytes returns the size of the vectors a, b and c.
func workspaceBytes(logDomain int) int { return 3 * fr.Bytes << logDomain }

// keyBytes returns the size of the decoded points and of the workspace.
func keyBytes(sys *r1cs.System) int {
	size := workspaceBytes(sys.LogDomain())
	for s := range snark.Sections {
		size += s.Points(sys) * s.PointBytes()
	}
	return size
}

// heapBytes estimates what a run takes from the Go heap: gnark-crypto's twiddles
// and coset table, or the digits of one batch and its gathered points.
func heapBytes(logDomain, variables int) int {
	n := 1 << logDomain
	return max(2*fr.Bytes*n, 256*min(batchPoints, max(n, variables)))
}
