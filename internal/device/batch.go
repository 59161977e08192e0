package device

import (
	"math"
	"math/big"
	"math/bits"
)

// The words of the MSM's kernels:
//
//   - A digit is one window of one scalar. It is binary, or an Eisenstein integer a + bw, where w is a
//     cube root of unity; see cuda/src/msm/eisenstein.cu.
//   - Buckets are reduced as a grid: they are summed along its rows and columns, which are called lines.
//     A piece is the partial sum of part of a line; see cuda/src/msm/lines.cuh.
//   - Plane i is the sum of the buckets whose weight has bit i set. The host adds up 2^i times plane i.
//   - An affine sum adds a bucket's points in affine coordinates, with batched inversions. A running sum
//     adds them in XYZZ coordinates.

// MostCopies is the most windows of a batch that may share one set of buckets.
const MostCopies = 5

// A Batch is adjacent Pippenger windows of one width, over a range of scalars. Its sizes are those
// of cuda/src/msm/batch.cuh and lines.cuh.
type Batch struct {
	First, Count            int
	FirstBit, Bits, Windows int
	// Side is Radix.Side for Eisenstein digits, and zero for binary ones.
	Side int
	// Affine selects affine sums in place of running sums. That needs a Tuning with AffineSums.
	Affine bool
	// Joined makes the windows of an affine batch share one set of buckets. Each after the first takes
	// its own copy of the points: those of the window before, times the base.
	Joined bool
	// AffineLines makes an affine batch of Eisenstein digits leave the sums of its lines to SumPlanes.
	// That takes the lines of several batches at once, which are enough for affine sums. Its scratch is
	// that of the batch with a Count of zero.
	AffineLines bool
}

// Sets returns the number of the batch's sets of buckets.
func (b Batch) Sets() int {
	if b.Joined {
		return 1
	}
	return b.Windows
}

// Buckets returns the number of the batch's buckets.
func (b Batch) Buckets() int {
	if b.Side == 0 {
		return b.Sets() << (b.Bits - 1)
	}
	cells := (b.Side/3 + 1) * (b.Side/2 + 2)
	return b.Sets() * 3 * ((cells + 31) / 32 * 32)
}

// PieceBytes returns the size of what Reduce writes.
func (b Batch) PieceBytes(group Group) int {
	if b.AffineLines {
		return b.Buckets() / 3 * group.AffineBytes()
	}
	lines := b.Side / 2
	length, inPiece := lines, 64<<min(lines/1024, 2)
	if b.Side == 0 {
		lines, length, inPiece = 1<<(b.Bits/2), 1<<((b.Bits-1)/2), 64
	}
	return b.Sets() * 2 * lines * ((length + inPiece - 1) / inPiece) * group.SumBytes()
}

// Planes returns the number of the sums that SumPlanes writes.
func (b Batch) Planes() int {
	if b.Side == 0 {
		return b.Sets() * b.Bits
	}
	return b.Sets() * bits.Len(uint(b.Side/2))
}

// BinaryWeighting returns the weights of the planes of binary windows.
func (b Batch) BinaryWeighting() Weighting {
	return Weighting{b.Windows, big.NewInt(1 << b.Bits), new(big.Int).Lsh(big.NewInt(1), uint(b.FirstBit))}
}

// A Radix is a base in which every scalar has `Windows` Eisenstein digits.
type Radix struct{ Base, Windows int }

// Radix returns the least base for the given number of digits, which is 10 or more.
func (c Curve) Radix(windows int) Radix {
	size, _ := c.lattice()
	roughly, _ := size.Float64()
	r := Radix{int(math.Pow(roughly, 1/float64(windows))), windows}
	for r.Power(windows).Cmp(size) < 0 {
		r.Base++
	}
	return r
}

// Power returns the weight of a window.
func (r Radix) Power(window int) *big.Int {
	return new(big.Int).Exp(big.NewInt(int64(r.Base)), big.NewInt(int64(window)), nil)
}

// Reciprocal returns 2^286 / Base^Windows, rounded down, for kiln_radix.
func (r Radix) Reciprocal() *big.Int {
	scaled := new(big.Int).Lsh(big.NewInt(1), 286)
	return scaled.Div(scaled, r.Power(r.Windows))
}

// Side returns the size of the hexagon that holds the digits.
func (r Radix) Side() int { return (r.Base/6 + 1) * 6 }

// Bits returns the width of a prepared digit: a bucket's number, and a sign.
func (r Radix) Bits() int {
	return bits.Len(uint(Batch{Side: r.Side(), Windows: 1}.Buckets()-1)) + 1
}

// SpillWords returns the words past the eighth that a scalar's digits take. The kernels allow two.
func (r Radix) SpillWords() int { return max(0, (r.Windows*r.Bits()-1)/32-7) }
