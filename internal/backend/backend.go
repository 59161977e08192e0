// Package backend is the boundary between the engine, which schedules, and the devices, which compute.
// Its subpackages implement it.
//
// These words have one meaning here and in the subpackages:
//
//   - A run is the device's work for one partition.
//   - A query is one of a key's vectors of points, such as H, L, A or B.
//   - A bit variable is a private variable that is 0 or 1. Any other is wide.
//   - A pass reads the points of the bit variables once, and sums them for several runs of one key. Those
//     runs are a group. A device.Group, in contrast, is G1 or G2.
//   - A slot is the buffers of one run that is uploading or computing.
package backend

import (
	"context"
	"errors"
	"time"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// Results of Run.Compute that are not failures.
var (
	// ErrPreempted means that ComputeOptions.Preempt returned true.
	ErrPreempted = errors.New("preempted")
	// ErrPending means that the run's own kernels have finished, and that its sums over the bit variables
	// will come from a pass that the other runs of its group finish. See Run.Await.
	ErrPending = errors.New("waiting for its group")
)

// HugeWitness is the size above which a witness takes every core to compute, and VRAM is better spent on
// points than on a second witness.
const HugeWitness = 256 << 20

// A Device is a card, or the CPU. Its methods are safe for concurrent use, also
// while a run computes. Its errors wrap device.ErrNoRoom, device.ErrFault or
// snark.ErrBadKey, unless hostmem.IsShortage reports that the host is the cause.
type Device interface {
	Info() device.Info
	// Memory returns the device memory that kiln holds now, and the most it has.
	Memory() (used, peak int64)
	// Pin registers page-aligned memory outside the Go heap for asynchronous
	// transfer. The registration serves every card, so pin a buffer only once. The error
	// wraps device.ErrFault only if the card has failed, and otherwise the system refused.
	Pin(buf []byte) error
	// Unpin undoes the Pin of any card.
	Unpin(buf []byte) error
	// Stalled returns how long the oldest call into the card's driver has taken so far. It does
	// not block. Time in which the device waits for a disk or for its own locks does not count.
	Stalled() time.Duration
	// Probe makes one cheap call, which fails if the card's context is lost.
	Probe() error
	// PlanKey says where LoadKey would put the key now, without allocating.
	PlanKey(req KeyRequest) (Placement, error)
	// LoadKey reads and checks a key, and allocates all that its runs need. A run that is computing
	// pauses after its current batch for that allocation, as it does for Key.Close.
	LoadKey(ctx context.Context, req KeyRequest) (Key, error)
	NewMultiplier() (snark.Multiplier, error)
	// Close frees the device. Its keys must have been closed.
	Close() error
}

// A KernelTester is a Device with kernels that only large proofs reach.
type KernelTester interface {
	// TestKernels runs those on known answers, while the device is idle.
	TestKernels(ctx context.Context) error
}

// A KeyRequest describes a key to load.
type KeyRequest struct {
	// Key must have passed Check.
	Key *frontend.KeySpec
	// Slots bounds the runs that have been uploaded, and are neither pending nor released.
	Slots int
	// Urgent gives the load nearly all of the disk, which other keys may be streaming from.
	Urgent bool
	// ReserveHost, if set, is called before host memory is allocated, and may refuse. The device calls
	// release when it has freed that memory.
	ReserveHost func(bytes int64) (release func(), err error)
	// Progress, if set, is told the bytes read so far, by one goroutine at a time.
	Progress func(done, total int64)
}

// A Placement says where a key lives.
type Placement struct {
	// DeviceBytes is the circuit, the points and witness slots that the key holds now, and
	// any growth of the workspace.
	DeviceBytes int64
	// HostBytes is what the device reserves of the host's budget. CachedBytes is the key's share
	// of the pinned cache of key files, which is the same figure on every card.
	HostBytes, CachedBytes int64
	// StreamedBytes is the points that cross PCIe for an ungrouped partition, while this is the key that
	// is running.
	StreamedBytes int64
	// MaxGroupSize is the most runs that share one pass. It is zero if sharing gains nothing, and then no
	// run is ever pending.
	MaxGroupSize int
	// Settling says that the device still has tables to precompute when idle, which may make proofs faster.
	Settling bool
	// PinError is why the buffers of streamed points are not pinned, if they are not.
	PinError error
}

// A Key is a proving key and its circuit, ready on one device.
type Key interface {
	// Placement does not block. It changes as keys evict each other's points from VRAM.
	Placement() Placement
	// SetPinned pins or unpins the buffers of streamed points, to measure what pinning
	// gains. No run may exist.
	SetPinned(pinned bool) error
	// Enqueue creates a run, which may join a group from now on. It neither waits nor calls the driver,
	// and takes no slot. The witness has the key's WitnessBytes, and must stay unchanged until the run is released.
	Enqueue(witness []byte, opts RunOptions) Run
	// Close frees the key. No run may exist.
	Close() error
}

// A BasisSummer is a Key that sums over its Bases.
type BasisSummer interface {
	// SumBasis returns the MSM of a basis and as many scalars, as an affine point. It may be called at
	// any time before Close, and does not wait for a run. Its error wraps device.ErrNoRoom if the device
	// does not hold that basis.
	SumBasis(ctx context.Context, basis int, scalars []byte) ([]byte, error)
}

// RunOptions say what a run computes, and with which others.
type RunOptions struct {
	// SumUnused includes the queries that are marked Unused, which a proof with a fixed blinding factor r needs.
	SumUnused bool
	Grouping  grouping.Rule
}

// A Run is one partition on its way through a device, used by one goroutine. Every enqueued run
// must soon be computed or released, since others may be pending on it.
type Run interface {
	// Upload takes a slot, and starts the upload of the witness without waiting for it. It
	// runs no kernels. Call it once, before Compute.
	Upload() error
	// Compute runs the kernels and returns when the last has finished, also after an error. The caller
	// allows one Compute at a time on each device. After ErrPreempted, call it again to go on. Even if
	// another run has used the same workspace meanwhile, this one keeps its sums over the points that it
	// has read. ErrPending frees the slot.
	Compute(ctx context.Context, opts ComputeOptions) error
	// Await follows ErrPending, and calls no driver. It returns true once the run can be collected, or
	// false if no other run is left to finish its pass, or the pass failed. Then call Compute again,
	// which needs no slot.
	Await(ctx context.Context) (finished bool, err error)
	// Collect returns a finished run's sum for each query. It runs no kernels.
	Collect() (snark.Sums, error)
	// Pass returns the number, unique on its device, of the pass that served a finished run. One fault in
	// a pass fails all its runs. It is zero for a run that shared no pass.
	Pass() uint64
	// Spans returns what the run has spent time on so far, other runs' share of a pass included.
	Spans() []device.Span
	// Release waits for the run's transfers, and frees its slot and its place in a group.
	// Call it once, at any point.
	Release()
}

// ComputeOptions steer one call of Compute.
type ComputeOptions struct {
	// Preempt, if set, is polled between kernel batches, and while points come from a disk.
	Preempt func() bool
	// SingleBuffer adds up each batch's result on the host before the next batch is launched, to measure
	// what double-buffering gains.
	SingleBuffer bool
}
