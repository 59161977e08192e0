package device

import (
	"fmt"
	"strings"
)

// A Tuning is what kernels and planners choose by the kind of card. Grids follow from its
// multiprocessors.
type Tuning struct {
	// Limbs has running sums multiply on the FP64 units.
	Limbs bool
	// ReduceCost is that of reducing a bucket, in the card's mixed additions.
	ReduceCost float64
	// SharedBytes is the most shared memory that a block may have. Tiles and slabs follow it.
	SharedBytes int
}

// A card takes the first row that it meets.
var tunings = []struct {
	leastMajor, mostFP64Ratio int
	Tuning
}{
	// 64 DFMAs a cycle on each multiprocessor. Ampere's best does 32, which is too few.
	{9, 2, Tuning{Limbs: true, ReduceCost: 4.2}},
}

// wordTuning needs only the integer multiplier, which all cards have alike.
var wordTuning = Tuning{ReduceCost: 3.1}

// TuningFor returns the tuning of a card with this major compute capability, whose FP64 is
// so many times slower than its FP32. The caller fills in SharedBytes.
func TuningFor(major, fp64Ratio int) Tuning {
	for _, row := range tunings {
		if major >= row.leastMajor && fp64Ratio <= row.mostFP64Ratio {
			return row.Tuning
		}
	}
	return wordTuning
}

// ConsumerSharedBytes is what a block may have on sm_86, sm_89 and sm_120.
const ConsumerSharedBytes = 99 << 10

// Consumer returns the tuning under which the card does only what a consumer card would.
func (t Tuning) Consumer() Tuning {
	consumer := wordTuning
	consumer.SharedBytes = min(t.SharedBytes, ConsumerSharedBytes)
	return consumer
}

// KernelSets are the names by which users choose a card's kernels. The first is the default.
var KernelSets = []string{"auto", "consumer"}

// WithKernels returns a card's tuning under one of KernelSets, or for "" under the default.
func (t Tuning) WithKernels(set string) (Tuning, error) {
	switch set {
	case "", "auto":
		return t, nil
	case "consumer":
		return t.Consumer(), nil
	}
	return t, fmt.Errorf("unknown kernel set %q; use %s", set, strings.Join(KernelSets, " or "))
}

// CheckKernelSet returns the error that WithKernels would.
func CheckKernelSet(set string) error {
	_, err := Tuning{}.WithKernels(set)
	return err
}
