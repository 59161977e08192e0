package cuda_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/stretchr/testify/require"
)

// The shape of src/field/limbs.cuh.
const (
	limbCount, limbBits = 10, 39
	firstLong, lastLong = 5, 12
	largestLimb         = 0x1p38
	largestTopLimb      = 0x1p37 + 1
)

// extremeLimbs returns values below bound whose limbs are all near their
// largest, after each of the shifts that the probe applies.
func extremeLimbs(random *rand.Rand, count int, bound *big.Int) []*big.Int {
	values := make([]*big.Int, count)
	for i := range values {
		shift := uint(i % 3 * 3)
		v := new(big.Int).Rsh(bound, (limbCount-1)*limbBits-shift)
		v.Sub(v, big.NewInt(1))
		for range limbCount - 1 {
			// Limbs of one sign give the largest columns. Their low bits get rounded.
			limb := int64(largestLimb) - 1 - random.Int64N(1<<(i/9*7))
			if signs := i / 3 % 3; signs == 1 || signs == 2 && random.IntN(2) == 0 {
				limb = ^limb
			}
			v.Lsh(v, limbBits).Add(v, big.NewInt(limb))
		}
		values[i] = v.Rsh(v, shift)
	}
	return values
}

// limbSizes returns the magnitudes of v's signed limbs.
func limbSizes(v *big.Int) (sizes [limbCount]float64) {
	for i := range sizes {
		rest := new(big.Int).Add(v, big.NewInt(largestLimb))
		rest.Rsh(rest, limbBits)
		sizes[i] = math.Abs(float64(new(big.Int).Sub(v, new(big.Int).Lsh(rest, limbBits)).Int64()))
		v = rest
	}
	return sizes
}

// A columnBound is the most that a column's double can be, and be wrong by.
type columnBound struct{ size, err float64 }

// add accounts for one operation, which rounds by half a unit in the last place.
func (c *columnBound) add(size float64) {
	c.size += size
	_, exponent := math.Frexp(c.size + c.err)
	c.err += math.Ldexp(1, exponent-54)
}

// worstColumnError follows the operations of class Columns, for a sum of one or two
// products, or for a square.
func worstColumnError(products int, square bool) float64 {
	p := fp.Modulus()
	fold := new(big.Int).ModInverse(big.NewInt(1<<limbBits), p)
	foldSizes, modulusSizes := limbSizes(fold.Sub(fold, p)), limbSizes(p)
	var columns, aside [2 * limbCount]columnBound
	for k := range columns {
		// A subtracted limb with its offset, and the error of the carry from below.
		columns[k] = columnBound{0x1p53, 0x1p15}
	}
	limb := func(i int) float64 {
		if i == limbCount-1 {
			return largestTopLimb
		}
		return largestLimb
	}
	addRow := func(i int) {
		for j := range limbCount {
			switch {
			case !square || j == i:
				columns[i+j].add(limb(i) * limb(j))
			case j > i:
				columns[i+j].add(2 * limb(i) * limb(j))
			}
		}
	}
	if products == 2 {
		for i := range limbCount {
			addRow(i)
		}
		for k := firstLong; k <= lastLong; k++ {
			aside[k], columns[k] = columns[k], columnBound{}
		}
	}
	addRow(0)
	for i := range limbCount - 1 {
		addRow(i + 1)
		for j, size := range foldSizes {
			columns[i+1+j].add(largestLimb * size)
		}
	}
	for j, size := range modulusSizes {
		columns[limbCount-1+j].add(largestLimb * size)
	}
	worst := 0.0
	for k, c := range columns {
		if aside[k].size > 0 {
			c.err += aside[k].err
			c.add(aside[k].size)
		}
		c.add(0x1p43) // the carry, at the latest that it can come
		c.add(0x1p53) // the removal of the low word
		worst = max(worst, c.err)
	}
	return worst
}

// No input is known that comes near the worst case, so it is bounded instead.
func TestLimbRoundingErrors(t *testing.T) {
	for name, worst := range map[string]float64{
		"product": worstColumnError(1, false),
		"square":  worstColumnError(1, true),
		"dot":     worstColumnError(2, false),
	} {
		t.Logf("%s: %.2f of the limit", name, worst/0x1p31)
		require.Less(t, worst, 0x1p31, name)
	}
}
