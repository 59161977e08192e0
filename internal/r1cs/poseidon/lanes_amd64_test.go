//go:build !purego

package poseidon

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

// unreduced returns elements, and a vector of them with up to 16r added. Lane 0 has the most.
func unreduced(rng *rand.Rand) (elements []fr.Element, v vector) {
	elements = randomElements(rng, Lanes)
	for lane, x := range elements {
		n := x.BigInt(new(big.Int))
		n.Lsh(n, 260).Mod(n, fr.Modulus())
		multiple := big.NewInt(16 - rng.Int64N(17)*int64(min(lane, 1)))
		n.Add(n, multiple.Mul(multiple, fr.Modulus()))
		for k := range v {
			v[k][lane] = new(big.Int).And(n, big.NewInt(limbMask)).Uint64()
			n.Rsh(n, 52)
		}
	}
	return elements, v
}

func stored(v *vector) []fr.Element {
	elements := make([]fr.Element, Lanes)
	var outs [Lanes]*fr.Element
	for lane := range outs {
		outs[lane] = &elements[lane]
	}
	storeLanes(&outs, 0, v)
	return elements
}

func TestLanesEqualPortableFormAtTheirBounds(t *testing.T) {
	if !hasIFMA {
		t.Skip("the processor has no AVX-512 IFMA")
	}
	rng := rand.New(rand.NewPCG(4, 4))
	for i := range 500 {
		weights := randomElements(rng, 1+i%maxRegisters)
		constants := newLaneConstants([]step{{constants: weights}})[0]
		elements, vectors := make([][]fr.Element, len(weights)), make([]vector, len(weights))
		for j := range vectors {
			elements[j], vectors[j] = unreduced(rng)
			require.Equal(t, elements[j], stored(&vectors[j]))
		}
		last := len(vectors) - 1
		var product, sum vector
		mulLanes(&product, &vectors[0], &vectors[last], &constants[0])
		dotLanes(&sum, &vectors[0], &constants[0], len(vectors), new(vector))
		products, sums := make([]fr.Element, Lanes), make([]fr.Element, Lanes)
		for lane := range Lanes {
			mulAddGeneric(&products[lane], &elements[0][lane], &elements[last][lane], &weights[0])
			for j := range weights {
				mulAddGeneric(&sums[lane], &elements[j][lane], &weights[j], &sums[lane])
			}
		}
		require.Equal(t, products, stored(&product))
		require.Equal(t, sums, stored(&sum))
	}
}
