package device

// A Tuning is what kernels and planners choose by the kind of card. Grids and slabs follow
// from its multiprocessors and shared memory.
type Tuning struct {
	// Limbs has running sums multiply on the FP64 units.
	Limbs bool
	// ReduceCost is that of reducing a bucket, in the card's mixed additions.
	ReduceCost float64
}

// A card takes the first row that it meets.
var tunings = []struct {
	leastMajor, mostFP64Ratio int
	Tuning
}{
	// 64 DFMAs a cycle on each multiprocessor. Ampere's best does 32, which is too few.
	{9, 2, Tuning{Limbs: true, ReduceCost: 4.2}},
}

// DefaultTuning needs only the integer multiplier, which all cards have alike.
var DefaultTuning = Tuning{ReduceCost: 3.1}

// TuningFor returns the tuning of a card with this major compute capability, whose FP64 is
// so many times slower than its FP32.
func TuningFor(major, fp64Ratio int) Tuning {
	for _, row := range tunings {
		if major >= row.leastMajor && fp64Ratio <= row.mostFP64Ratio {
			return row.Tuning
		}
	}
	return DefaultTuning
}
