//go:build cuda

package devices

// DefaultBackend is that of a choice that names none. It is not "auto", because a prover
// that lost its driver would then come back on the CPU, look healthy, and miss every deadline.
const DefaultBackend = "cuda"
