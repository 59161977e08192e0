//go:build !cuda

package devices

// DefaultBackend is that of a choice that names none. Without CUDA, it is the CPU.
const DefaultBackend = "auto"
