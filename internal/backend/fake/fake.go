// Package fake is a card for tests. It takes time, has a limited memory, fails on
// request and records each breach of the backend's contract. The mathematics is
// left to another device, by default the CPU, so its proofs are real.
//
// Its waits are plain sleeps, which cost nothing under testing/synctest.
package fake

import (
	"context"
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
	PassBatch // before each batch of a pass, which an error makes start over
	Collect
	Release
	CloseKey
	SharedBatch // after PassBatch, and like it, if the pass has several runs
)

// ErrCorrupt makes Collect return wrong sums and no error. They differ each time.
// From PassBatch, it spoils every run of the pass.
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
	// Workspace is the device memory that its key must have. Points are cached
	// there as far as they fit, and give way to other keys. Host is reserved of the host's budget.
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
	Loads, Runs, Restarts    int
	Passes, LargestGroup     int
	RunsWithB1               int
	Pins                     int
	DoubleBuffered           int // batches
	PinnedBuffers, Keys      int // at present
	UnpinnedKeys, ActiveRuns int // at present
}

// A Device is a fake card.
type Device struct {
	opts Options

	mu          sync.Mutex
	used, peak  int64
	stats       Stats
	pinned      map[*byte]bool
	computing   bool
	workspace   map[bool]*run // its last user, by Costs.Small
	keys        []*key
	corruptions int64
	closed      bool
	breaches    []error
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
	return &Device{opts: opts, pinned: make(map[*byte]bool), workspace: make(map[bool]*run)}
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

// Pin implements backend.Device.
func (d *Device) Pin(buf []byte) (unpin func(), err error) {
	if err := d.opts.Inject(Pin); err != nil {
		return nil, err
	}
	d.locked(func() {
		d.require(!d.pinned[&buf[0]], "a buffer was pinned twice")
		d.pinned[&buf[0]] = true
		d.stats.Pins++
		d.stats.PinnedBuffers++
	})
	return func() {
		_ = d.opts.Inject(Unpin) // it can only hang
		d.locked(func() {
			d.require(d.pinned[&buf[0]] && !d.closed, "a buffer was unpinned twice, or after Close")
			delete(d.pinned, &buf[0])
			d.stats.PinnedBuffers--
		})
	}, nil
}

// NewMultiplier implements backend.Device.
func (d *Device) NewMultiplier() (snark.Multiplier, error) { return d.opts.Inner.NewMultiplier() }

// Close implements backend.Device.
func (d *Device) Close() error {
	d.locked(func() {
		d.require(!d.closed, "the device was closed twice")
		d.require(d.stats.Keys == 0 && d.used == 0, "the device was closed with keys loaded")
		d.require(len(d.pinned) == 0, "the device was closed with buffers pinned")
		d.closed = true
	})
	return nil
}

func sleep(ctx context.Context, duration time.Duration) error {
	if duration <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
