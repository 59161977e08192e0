// Package backend is the boundary between the engine, which schedules, and the
// devices, which compute. Its subpackages implement it.
package backend

import (
	"context"
	"errors"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// ErrPreempted is Run.Compute's answer to ComputeOptions.Preempt.
var ErrPreempted = errors.New("preempted")

// A Device is a card, or the CPU. Its methods are safe for concurrent use, also
// while a run computes. Its errors wrap device.ErrNoRoom, device.ErrFault or
// snark.ErrBadKey.
type Device interface {
	Info() device.Info
	// Memory returns the device memory that kiln holds now, and the most it has.
	Memory() (used, peak int64)
	// Pin registers page-aligned memory outside the Go heap for asynchronous
	// transfer. The registration serves every card, so pin a buffer only once.
	Pin(buf []byte) (unpin func(), err error)
	// PlanKey says where LoadKey would put the key now, without allocating.
	PlanKey(req KeyRequest) (Placement, error)
	// LoadKey reads and checks a key, and allocates all that its runs need.
	LoadKey(ctx context.Context, req KeyRequest) (Key, error)
	NewMultiplier() (snark.Multiplier, error)
	// Close frees the device. Its keys must have been closed.
	Close() error
}

// A KeyRequest describes a key to load.
type KeyRequest struct {
	System *r1cs.System
	Source snark.KeySource
	Form   snark.Form // of Source
	// Slots is the number of runs that may exist at once. A card that is short of
	// memory may allow fewer.
	Slots int
	// Peers are the same key on other devices. Points that they stream from host
	// memory are shared rather than stored again.
	Peers []Key
	// ReserveHost, if set, is asked before host memory is taken, and its error
	// ends the load. The device calls release when it has freed that memory.
	ReserveHost func(bytes int64) (release func(), err error)
	// Progress, if set, is told the bytes read so far, by one goroutine at a time.
	Progress func(done, total int64)
}

// A Placement says where a key lives.
type Placement struct {
	Form          snark.Form
	DeviceBytes   int64 // points, circuit, witness slots and any growth of the workspace
	HostBytes     int64 // taken from the host's budget
	StreamedBytes int64 // points that cross PCIe for each partition that skips B1
	// SharesHost says that the key also keeps host memory in use that a peer took.
	SharesHost bool
	// PinError is why streamed points are not pinned, if they are not.
	PinError error
}

// A Key is a proving key and its circuit, ready on one device.
type Key interface {
	// Placement does not block. Its DeviceBytes may fall when another key loads.
	Placement() Placement
	// SetPinned pins or unpins the streamed points, to measure what pinning gains.
	// No run may exist.
	SetPinned(pinned bool) error
	// Stage waits for a free slot and starts the upload of w, without waiting for
	// it. It runs no kernels. w must stay unchanged until the run is released.
	Stage(ctx context.Context, w *r1cs.Witness, opts StageOptions) (Run, error)
	// Close frees the key. No run may exist.
	Close() error
}

// StageOptions say what a run computes.
type StageOptions struct {
	// SkipB1 leaves Sums.B1 the identity. Only a proof with a given r needs that sum.
	SkipB1 bool
}

// A Run is one partition on its way through a device, used by one goroutine.
type Run interface {
	// Compute runs the kernels and returns when the last has finished, also after
	// an error. The caller allows one Compute at a time on each device. After
	// ErrPreempted, call it again to go on; it starts over if the run in between
	// needed the same workspace.
	Compute(ctx context.Context, opts ComputeOptions) error
	// Collect returns the result of a finished Compute. It runs no kernels.
	Collect() (snark.Sums, error)
	// Spans returns what the run has spent time on so far.
	Spans() []device.Span
	// Release waits for the run's transfers and frees its slot. Call it once.
	Release()
}

// ComputeOptions steer one call of Compute.
type ComputeOptions struct {
	// Preempt, if set, is polled between kernel batches.
	Preempt func() bool
	// SingleBuffer folds each batch's result before the next batch is issued, to
	// measure what double-buffering gains.
	SingleBuffer bool
}
