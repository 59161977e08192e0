//go:build !cuda

package gnark

const cudaBuild = false
