package device

// A Handle is the inside of a public type that is defined as one, such as cuda.Device.
// Only kiln's own packages can convert such a value back, and so reach what it wraps.
type Handle[T any] struct{ inner T }

// NewHandle wraps a value.
func NewHandle[T any](inner T) *Handle[T] { return &Handle[T]{inner} }

// Inner returns the wrapped value.
func (h *Handle[T]) Inner() T { return h.inner }
