// Package testhook holds the switches that only kiln's tests and its ablation
// benchmark may set: fake devices, no self-test, mechanisms turned off, and fixed
// blinding. They travel in a context, so that no public type names them.
package testhook

import (
	"context"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
)

// Hooks apply to the one engine that is made with their context.
type Hooks struct {
	// Devices, if set, replace the configured backend's. The engine closes them.
	Devices []backend.Device
	// SkipSelfTest omits the known-answer test of each card.
	SkipSelfTest bool
	// SetSwitches is set by engine.New. It waits until the engine is idle, then
	// applies s. Keys stay loaded.
	SetSwitches func(ctx context.Context, s Switches) error
}

// Switches turn off the pipeline's mechanisms, to measure what each gains. The
// zero value leaves all on.
type Switches struct {
	NoPinning    bool // witnesses and streamed points stay pageable
	NoPrestaging bool // uploads start under the semaphore, and nothing is preempted
	SingleWorker bool // one worker for each device and class of priority
	SingleBuffer bool // a batch's result is folded before the next batch is issued
}

type (
	hooksKey    struct{}
	blindingKey struct{}
)

// With returns a context that makes engine.New apply hooks.
func With(ctx context.Context, hooks *Hooks) context.Context {
	return context.WithValue(ctx, hooksKey{}, hooks)
}

// From returns the context's hooks, or new ones if it has none.
func From(ctx context.Context) *Hooks {
	if hooks, ok := ctx.Value(hooksKey{}).(*Hooks); ok {
		return hooks
	}
	return new(Hooks)
}

// WithBlinding fixes the r and s of every partition proved with the context. Such
// proofs are not zero-knowledge, and take longer, as only they need the B1 query.
func WithBlinding(ctx context.Context, blinding *snark.Blinding) context.Context {
	return context.WithValue(ctx, blindingKey{}, blinding)
}

// Blinding returns the context's fixed r and s, or nil.
func Blinding(ctx context.Context) *snark.Blinding {
	blinding, _ := ctx.Value(blindingKey{}).(*snark.Blinding)
	return blinding
}
