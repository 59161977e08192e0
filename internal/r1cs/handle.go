package r1cs

// A Handle is the underlying type of synth.Circuit. Converting a pointer gives
// kiln's own packages the system, which users cannot reach.
type Handle struct{ system *System }

// NewHandle wraps s.
func NewHandle(s *System) *Handle { return &Handle{s} }

// System returns the wrapped system.
func (h *Handle) System() *System { return h.system }

// A WitnessHandle is to synth.Witness what a Handle is to synth.Circuit.
type WitnessHandle struct {
	system  *System
	witness *Witness
}

// NewWitnessHandle wraps w, a witness of s.
func NewWitnessHandle(s *System, w *Witness) *WitnessHandle { return &WitnessHandle{s, w} }

// System returns the system that the witness belongs to.
func (h *WitnessHandle) System() *System { return h.system }

// Witness returns the wrapped witness.
func (h *WitnessHandle) Witness() *Witness { return h.witness }
