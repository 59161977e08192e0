package cuda_test

import (
	"math/big"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device/devicetest"
)

const limbBits = 30

// limbs30 has a signed top limb.
type limbs30 [13]int32

func toLimbs30(value *big.Int) (limbs limbs30) {
	for i := range limbs {
		limb := new(big.Int).Rsh(value, uint(limbBits*i))
		if i < len(limbs)-1 {
			limb.And(limb, big.NewInt(1<<limbBits-1))
		}
		limbs[i] = int32(limb.Int64())
	}
	return limbs
}

func (limbs limbs30) value() *big.Int {
	value := new(big.Int)
	for _, limb := range slices.Backward(limbs[:]) {
		value.Lsh(value, limbBits).Add(value, big.NewInt(int64(limb)))
	}
	return value
}

// A whole inversion almost never comes near these corners, so they are tried directly.
func TestADivisionStepKeepsItsOperandsBetweenMinus2pAndP(t *testing.T) {
	type combination struct {
		u, v int32
		a, b limbs30
	}
	p, one := fp.Modulus(), big.NewInt(1)
	floor := new(big.Int).Mul(p, big.NewInt(-2))
	operands := []*big.Int{new(big.Int).Add(floor, one), new(big.Int).Neg(p), big.NewInt(-1), new(big.Int), new(big.Int).Sub(p, one)}
	var cases []combination
	for _, row := range [][2]int32{{1 << 30, 0}, {0, 1 << 30}, {1<<30 - 3, 3}, {5, 1<<30 - 5}, {1<<29 + 1, 1<<29 - 1}} {
		for signs := range int32(4) {
			for _, a := range operands {
				for _, b := range operands {
					cases = append(cases, combination{row[0] * (1 - signs&1*2), row[1] * (1 - signs&2), toLimbs30(a), toLimbs30(b)})
				}
			}
		}
	}
	b := devicetest.NewBench(t)
	onCard := devicetest.Put(b, cases)
	b.ProbeDivstep(onCard, len(cases))
	for i, result := range devicetest.Get[combination](b, onCard, len(cases)) {
		c, got := cases[i], result.a.value()
		require.True(t, got.Cmp(floor) > 0 && got.Cmp(p) < 0, "case %d is out of range", i)
		difference := new(big.Int).Lsh(got, limbBits)
		difference.Sub(difference, new(big.Int).Mul(big.NewInt(int64(c.u)), c.a.value()))
		difference.Sub(difference, new(big.Int).Mul(big.NewInt(int64(c.v)), c.b.value()))
		require.Zero(t, difference.Mod(difference, p).Sign(), "case %d", i)
	}
}
