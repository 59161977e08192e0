package tape

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/stretchr/testify/require"
)

func TestFieldAgreesWithMathBig(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		f, random := fields[curve](), rand.New(rand.NewPCG(1, 2))
		elementOf := func(x *big.Int) (e Element) {
			f.fromNatural(&e, naturalOf(new(big.Int).Mod(x, f.modulus)))
			return e
		}
		for range 2000 {
			a, b := edgeValue(random, f.modulus), edgeValue(random, f.modulus)
			x, y := elementOf(a), elementOf(b)
			require.Equal(t, naturalOf(a), f.toNatural(&x))
			sum, difference := x, y
			f.add(&sum, &sum, &y)
			f.sub(&difference, &x, &difference)
			require.Equal(t, elementOf(new(big.Int).Add(a, b)), sum)
			require.Equal(t, elementOf(new(big.Int).Sub(a, b)), difference)

			if v := f.toInt(&x); v != notSmall {
				f.fromInt(&y, v)
				require.Equal(t, x, y)
			} else {
				require.Greater(t, min(a.BitLen(), new(big.Int).Sub(f.modulus, a).BitLen()), 63)
			}
			first, count := random.UintN(300), random.UintN(257)
			want := new(big.Int).Rsh(a, first)
			require.Equal(t, naturalOf(want.Mod(want, new(big.Int).Lsh(big.NewInt(1), count))), bitRange(a.Bits(), first, count))

			composed := new(big.Int)
			compose(composed, []natural{naturalOf(a), naturalOf(b)}, first%129)
			require.Zero(t, composed.Cmp(want.Lsh(b, first%129).Add(want, a)))
		}
	})
}
