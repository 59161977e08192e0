package msm

import (
	"math/big"
	"math/bits"

	"github.com/kilnzk/kiln/internal/device"
)

// A sample watches a few of an MSM's scalars, to tell whether they look uniform. It starts from zeros.
type sample struct {
	curve   device.Curve
	count   int
	scalars [128]device.Scalar
}

// A scalar within 2^shortBits of a multiple of r is short.
const shortBits = 224

func newSample(curve device.Curve, count int) *sample { return &sample{curve: curve, count: count} }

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

// isUniform reports whether over half of the sample is distinct, and no scalar in it but zero is short.
func (s *sample) isUniform() bool {
	order, distinct := s.curve.Order(), make(map[device.Scalar]bool, len(s.scalars))
	for _, scalar := range s.scalars {
		value := s.curve.Integer(scalar)
		if value.Sign() != 0 && min(value.BitLen(), new(big.Int).Sub(order, value).BitLen()) <= shortBits {
			return false
		}
		distinct[scalar] = true
	}
	return 2*len(distinct) > len(s.scalars)
}
