//go:build !cuda

package config

// DefaultBackend is that of a process that serves a node.
const DefaultBackend = "auto"
