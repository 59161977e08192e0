// Package probe lets kiln's own packages observe and steer an engine without
// widening its public API. As in net/http/httptrace, the hooks travel in a
// context, so they pass through every layer between the caller and the engine:
//
//	p := &probe.Probe{OnEvent: record}
//	e, err := engine.New(probe.With(ctx, p), cfg)
//	status := p.Status()
package probe

import (
	"context"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
)

// A Probe is attached to one engine when that is made.
type Probe struct {
	// Devices, if set, replace the configured backend's. The engine closes them.
	Devices []backend.Device
	// UrgentDevices are the ordinals of the devices that only the two urgent
	// priorities use, for as long as another device is in service.
	UrgentDevices []int
	// SkipSelfTest omits the known-answer test of each card.
	SkipSelfTest bool
	// OnEvent, if set, is called from many goroutines, which wait for it. A job's
	// events arrive in causal order; only those of abandoned work can follow its
	// JobEnd.
	OnEvent func(Event)

	// Control is set by engine.New.
	Control
}

// Control is the inside of a running engine.
type Control interface {
	Status() Status
	// SetSwitches waits until the engine is idle, then applies s. Keys stay loaded.
	SetSwitches(ctx context.Context, s Switches) error
	// OutOfService is closed when the last device has been taken out of service.
	OutOfService() <-chan struct{}
}

// Switches turn off the pipeline's mechanisms, to measure what each gains. The
// zero value leaves all on.
type Switches struct {
	NoPinning    bool // witnesses and streamed points stay pageable
	NoPrestaging bool // uploads start under the semaphore, and nothing is preempted
	SingleWorker bool // one worker for each device and lane
	SingleBuffer bool // a batch's result is folded before the next batch is issued
}

// JobOptions apply to each job whose context carries them.
type JobOptions struct {
	// Device, if set, confines the job to the device with this ordinal.
	Device *int
	// Urgent lets a preload, which has no priority, use the UrgentDevices.
	Urgent bool
	// Due, if set, orders the job and draws a warning as its context's deadline
	// would, but does not end it.
	Due time.Time
	// Blinding, if set, fixes the r and s of every partition. Such proofs are not
	// zero-knowledge, and take longer, as only they need the B1 query.
	Blinding *snark.Blinding
}

type (
	probeKey struct{}
	jobKey   struct{}
)

// With returns a context that makes engine.New attach p.
func With(ctx context.Context, p *Probe) context.Context {
	return context.WithValue(ctx, probeKey{}, p)
}

// From returns the context's probe, or a new one if it has none.
func From(ctx context.Context) *Probe {
	if p, ok := ctx.Value(probeKey{}).(*Probe); ok {
		return p
	}
	return new(Probe)
}

// WithJobOptions returns a context whose jobs follow opts.
func WithJobOptions(ctx context.Context, opts JobOptions) context.Context {
	return context.WithValue(ctx, jobKey{}, opts)
}

// JobOptionsFrom returns the context's job options, if any.
func JobOptionsFrom(ctx context.Context) JobOptions {
	opts, _ := ctx.Value(jobKey{}).(JobOptions)
	return opts
}
