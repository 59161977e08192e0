package device

import (
	"fmt"
	"strings"
)

// A Tuning is what kernels and planners choose by the kind of card. Grids follow from its
// multiprocessors.
type Tuning struct {
	// TensorField makes running sums do their modular reductions on the INT8 tensor cores, and not on
	// 32-bit words with the integer multipliers. See CanTensorField.
	TensorField bool
	// TensorNTT makes large NTTs multiply on the tensor cores. See CanTensorNTT.
	TensorNTT bool
	// AffineSums lets the planner sum the buckets of large batches in affine coordinates. See
	// CanSumAffine.
	AffineSums bool
	// ReduceCost is the cost of reducing a bucket, in units of the card's mixed additions.
	ReduceCost float64
	// SharedBytes is the most shared memory that a block may have. The sizes of the kernels' tiles and of
	// the sort's slabs depend on it.
	SharedBytes int
}

const wordReduceCost = 3.0

// TuningFor returns the tuning of a card with this major compute capability, whose blocks may have
// sharedBytes of shared memory.
func TuningFor(major, sharedBytes int) Tuning {
	t := Tuning{ReduceCost: wordReduceCost, SharedBytes: sharedBytes}
	t.AffineSums = t.CanSumAffine(major)
	if t.CanTensorField() {
		t.TensorField, t.ReduceCost = true, 3.4
	}
	t.TensorNTT = t.CanTensorNTT(major)
	return t
}

// CanTensorField reports whether a multiprocessor has the shared memory for enough blocks of the
// TensorField kernels to be busy. On sm_75 one block of G1's fits, where three are needed.
func (t Tuning) CanTensorField() bool { return t.SharedBytes >= ConsumerSharedBytes }

// CanTensorNTT reports whether a card of this major compute capability has the tensor passes'
// kernels, which are built for Hopper alone, and their shared memory.
func (t Tuning) CanTensorNTT(major int) bool { return major == 9 && t.SharedBytes >= 221<<10 }

// CanSumAffine reports whether a card of this major compute capability has the kernels of affine sums,
// and the shared memory for three of their blocks. Such cards have HBM, which those need too.
func (t Tuning) CanSumAffine(major int) bool {
	return (major == 9 || major == 10) && t.SharedBytes >= 227<<10
}

// ConsumerSharedBytes is what a block may have on sm_86, sm_89 and sm_120.
const ConsumerSharedBytes = 99 << 10

// Consumer returns the tuning under which the card does only what a consumer card would.
func (t Tuning) Consumer() Tuning {
	return TuningFor(8, min(t.SharedBytes, ConsumerSharedBytes))
}

// WithoutTensorField returns the tuning under which points are added without the tensor cores.
func (t Tuning) WithoutTensorField() Tuning {
	return Tuning{TensorNTT: t.TensorNTT, ReduceCost: wordReduceCost, SharedBytes: t.SharedBytes}
}

// For returns the tuning without the kernels that a curve lacks. BN254 has neither affine sums nor tensor passes.
func (t Tuning) For(curve Curve) Tuning {
	if curve != BLS12381 {
		t.AffineSums, t.TensorNTT = false, false
	}
	return t
}

// String names the kernels, for people to read.
func (t Tuning) String() string {
	on := map[bool]string{false: "in words", true: "on tensor cores"}
	affine := map[bool]string{true: " with affine sums"}
	return fmt.Sprintf("points %s%s, NTTs %s", on[t.TensorField], affine[t.AffineSums], on[t.TensorNTT])
}

// KernelSets are the names by which users choose a card's kernels. The first is the default.
var KernelSets = []string{"auto", "consumer", "tensor", "words"}

// WithKernels returns the tuning with all the kernels that a card may use under one of KernelSets, or for
// "" under the default. If timed is set, the caller should time them, and keep only those that are faster
// than the plain ones.
func (t Tuning) WithKernels(set string) (_ Tuning, timed bool, err error) {
	switch set {
	case "", "auto":
		return t, true, nil
	case "consumer":
		return t.Consumer(), true, nil
	case "tensor":
		return t, false, nil
	case "words":
		t.TensorNTT = false
		return t.WithoutTensorField(), false, nil
	}
	return t, false, fmt.Errorf("unknown kernel set %q; use one of %s", set, strings.Join(KernelSets, ", "))
}

// CheckKernelSet returns the error that WithKernels would.
func CheckKernelSet(set string) error {
	_, _, err := Tuning{}.WithKernels(set)
	return err
}
