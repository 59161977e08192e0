package filecoin

import (
	"time"

	"github.com/kilnzk/kiln/engine"
)

// CallOptions apply to the proofs of a [Prover.With]. A zero field takes its default.
type CallOptions struct {
	// ID labels the proof in logs, events and the status. The default is a serial
	// number.
	ID string
	// Tag is any value of the caller's. It is returned in events and in the status.
	Tag any
	// Priority replaces that of the kind of proof, which is critical for a
	// WinningPoSt, high for a WindowPoSt and normal for the rest.
	Priority *engine.Priority
	// Due acts like a deadline of the context in ordering the proof and in logging a warning, but does
	// not cancel it. A PoSt is due no later than the chain allows.
	Due time.Time
	// OnProved is told where the time went, from after the input was validated. A call
	// that succeeds calls it once, from another goroutine, and waits for it for up to a
	// second before it returns the proof.
	OnProved func(engine.Timings)
}

// With returns a view of p whose proofs follow opts, in place of any that p has. It
// costs next to nothing, and shares all else with p: closing one closes both.
func (p *Prover) With(opts CallOptions) *Prover {
	view := *p
	view.call = opts
	return &view
}
