//go:build !cuda

package config

const defaultBackend = "auto"
