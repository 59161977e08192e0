//go:build cuda && !cgo

package cuda

// The kernels are linked through cgo. The compiler's complaint about this name says so.
var _ = theCudaTagNeedsCGO_ENABLED_1_andACCompiler
