package msm

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/kilnzk/kiln/internal/device"
)

// A sample watches a few of an MSM's scalars, to tell the planner what they are like. It starts from zeros.
type sample struct {
	group   device.Group
	count   int
	scalars [128]device.Scalar
}

// A scalar within 2^shortBits of a multiple of r is short.
const shortBits = 224

func newSample(group device.Group, count int) *sample { return &sample{group: group, count: count} }

// see updates the sample with the scalars from index first on.
func (s *sample) see(first int, bytes []byte) *sample {
	scalars := device.Values[device.Scalar](bytes)
	for k := range s.scalars {
		// Multiples of the golden ratio do not align with any periodic pattern.
		index, _ := bits.Mul64(uint64(k+1)*0x9e3779b97f4a7c15, uint64(s.count))
		if i := int(index) - first; i >= 0 && i < len(scalars) {
			s.scalars[k] = scalars[i]
		}
	}
	return s
}

// problem describes the MSM as the sample shows it. Its scalars look uniform if over half of the sample
// is distinct, and none but zero is short. ZeroShare is 1 - (mean length / longest length),
// since a short scalar's upper digits are zero. It is rounded to eighths, so that like scalars share a plan.
func (s *sample) problem() device.MSMProblem {
	curve, distinct := s.group.Curve(), make(map[device.Scalar]bool, len(s.scalars))
	order, longest, total, anyShort := curve.Order(), 1, 0, false
	for _, scalar := range s.scalars {
		value := curve.Integer(scalar)
		length := min(value.BitLen(), new(big.Int).Sub(order, value).BitLen())
		longest, total, anyShort = max(longest, length), total+length, anyShort || length > 0 && length <= shortBits
		distinct[scalar] = true
	}
	most := longest * len(s.scalars)
	problem := device.MSMProblem{Group: s.group, Count: s.count, ZeroShare: math.Round(8*float64(most-total)/float64(most)) / 8}
	problem.Uniform = !anyShort && 2*len(distinct) > len(s.scalars)
	if longest <= shortBits {
		problem.Bits = longest
	}
	return problem
}
