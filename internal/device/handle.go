package device

// A Handle hides a value inside a public type, such as cuda.Device, that is defined as a Handle. Only
// kiln's own packages can convert that type back to a Handle, and so reach the value.
type Handle[T any] struct{ inner T }

// NewHandle wraps a value.
func NewHandle[T any](inner T) *Handle[T] { return &Handle[T]{inner} }

// Inner returns the wrapped value.
func (h *Handle[T]) Inner() T { return h.inner }
