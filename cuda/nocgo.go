//go:build cuda && !cgo

package cuda

// The kernels are linked through cgo. This undefined name makes the compiler's error say so.
var _ = theCudaTagNeedsCGO_ENABLED_1_andACCompiler
