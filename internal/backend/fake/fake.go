// Package fake is a card for tests. It takes time, has a limited memory, fails on
// request and records each breach of the backend's contract. The mathematics is
// left to another device, by default the CPU, so its proofs are real.
//
// Its waits are plain sleeps, which cost nothing under testing/synctest.
package fake

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// An Op is a place where a fault can be injected.
type Op int

// The operations.
const (
	Pin Op = iota
	Unpin
	Plan
	Load
	Upload
	Batch     // before each kernel batch
	PassBatch // before each batch of a pass, which starts over after an error
	Collect
	Release
	CloseKey
	SharedBatch // after PassBatch, and like it, if the pass has several runs
	Probe
	SumBasis
)

// ErrCorrupt makes Collect and SumBasis return wrong sums and no error. They differ each time.
// From PassBatch, it corrupts every run of the pass.
var ErrCorrupt = errors.New("corrupt the result")

// Options describe a device. The zero value is an 80 GiB card that takes no time.
type Options struct {
	Ordinal int
	Memory  int64
	// Inner does the mathematics.
	Inner backend.Device
	// Model, if set, gives a key's costs.
	Model func(*frontend.KeySpec) Costs
	// Inject, if set, is called before each operation, whose error it supplies.
	// To make the card hang, block in it.
	Inject func(Op) error
}

// Costs are what one circuit takes.
type Costs struct {
	// Workspace is the device memory that its key must have. Points are cached there as far as they fit,
	// and other keys may evict them. Host is reserved from the host's budget.
	Workspace, Points, Host int64
	// Small circuits may use the last 64th of the device's memory, and do not
	// share a workspace with large ones.
	Small bool

	Load, Upload, Batch, Collect time.Duration
	Batches                      int // at least one
	// Group, if set, is the most runs that share a pass of PassBatches further batches.
	Group, PassBatches int
}

// Stats count what a device has done.
type Stats struct {
	Loads, Runs, Restarts int
	Passes, LargestGroup  int
	RunsWithB1            int
	Pins                  int
	DoubleBuffered        int // batches
	PinnedBuffers, Keys   int // at present
	UnpinnedKeys          int // at present
}

// A Device is a fake card.
type Device struct {
	opts    Options
	monitor device.Monitor

	mu                  sync.Mutex
	used, peak          int64
	stats               Stats
	computing           bool
	workspace           map[bool]*run // its last user, by Costs.Small
	keys                []*key
	corruptions         int64
	closed, unpinFailed bool
	breaches            []error
}

// New returns a fake card.
func New(opts Options) *Device {
	if opts.Memory == 0 {
		opts.Memory = 80 * bytesize.GiB
	}
	if opts.Inner == nil {
		opts.Inner = cpu.Open()
	}
	if opts.Model == nil {
		opts.Model = func(spec *frontend.KeySpec) Costs { return Costs{Points: 512 << spec.LogDomain, Small: true} }
	}
	if opts.Inject == nil {
		opts.Inject = func(Op) error { return nil }
	}
	return &Device{opts: opts, workspace: make(map[bool]*run)}
}

// Stats returns the device's counts.
func (d *Device) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stats
}

// Check returns every breach of the contract so far. Call it after the engine
// has closed: a device that is still open counts as one.
func (d *Device) Check() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		return errors.Join(errors.Join(d.breaches...), errors.New("the device was not closed"))
	}
	return errors.Join(d.breaches...)
}

// require records a breach unless ok. The mutex must be held.
func (d *Device) require(ok bool, breach string) {
	if !ok {
		d.breaches = append(d.breaches, fmt.Errorf("fake card %d: %s", d.opts.Ordinal, breach))
	}
}

func (d *Device) locked(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// Info implements backend.Device.
func (d *Device) Info() device.Info {
	return device.Info{GPU: true, Ordinal: d.opts.Ordinal, Name: "fake", TotalMemory: d.opts.Memory, MemoryLimit: d.opts.Memory}
}

// Memory implements backend.Device.
func (d *Device) Memory() (used, peak int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used, d.peak
}

// pinned maps the address of each pinned buffer to the card that pinned it. As with a driver, the
// cards of a process share that.
var pinned sync.Map

// Pin implements backend.Device.
func (d *Device) Pin(buf []byte) error {
	if err := d.inject(Pin); err != nil {
		return err
	}
	owner, taken := pinned.LoadOrStore(&buf[0], d)
	if taken && owner != d {
		return errors.New("another card has pinned the buffer")
	}
	d.locked(func() {
		d.require(!taken, "a buffer was pinned twice")
		d.stats.Pins++
		d.stats.PinnedBuffers++
	})
	return nil
}

// Unpin implements backend.Device. A failure leaves the buffer to another card.
func (d *Device) Unpin(buf []byte) error {
	if err := d.inject(Unpin); err != nil {
		hostmem.Keep(buf)
		d.locked(func() { d.unpinFailed = true })
		return err
	}
	owner, found := pinned.LoadAndDelete(&buf[0])
	d.locked(func() { d.require(found && !d.closed, "a buffer was unpinned twice, or after Close") })
	if pinner, ok := owner.(*Device); ok {
		pinner.locked(func() { pinner.stats.PinnedBuffers-- })
	}
	return nil
}

func (d *Device) inject(op Op) error {
	return d.monitor.Call("", func() error { return d.opts.Inject(op) })
}

// Stalled implements backend.Device. Only the time in Options.Inject counts.
func (d *Device) Stalled() time.Duration { return d.monitor.Stalled() }

// Probe implements backend.Device.
func (d *Device) Probe() error { return d.inject(Probe) }

// NewMultiplier implements backend.Device.
func (d *Device) NewMultiplier() (snark.Multiplier, error) { return d.opts.Inner.NewMultiplier() }

// Close implements backend.Device.
func (d *Device) Close() error {
	d.locked(func() {
		d.require(!d.closed, "the device was closed twice")
		d.require(d.stats.Keys == 0 && d.used == 0, "the device was closed with keys loaded")
		d.require(d.stats.PinnedBuffers == 0 || d.unpinFailed, "the device was closed with buffers pinned")
		d.closed = true
	})
	return nil
}
