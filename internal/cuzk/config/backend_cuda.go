//go:build cuda

package config

// DefaultBackend is not "auto", because a daemon that lost its driver would then
// come back on the CPU, look healthy, and miss every deadline.
const DefaultBackend = "cuda"
