package cuda_test

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gputest"
)

// A field is the plain model of one of the card's. An element is a + bu with
// u^2 = -1, and b = 0 outside Fp2; its parts are Montgomery forms below bound.
type field struct {
	id             gpuapi.Field
	modulus, bound *big.Int
	bytes, parts   int
}

type element [2]*big.Int

func (f field) add(x, y element) element {
	return element{new(big.Int).Add(x[0], y[0]), new(big.Int).Add(x[1], y[1])}
}

func (f field) neg(x element) element {
	return element{new(big.Int).Neg(x[0]), new(big.Int).Neg(x[1])}
}

// product leaves out the division by R.
func (f field) product(x, y element) element {
	mul := func(i, j int) *big.Int { return new(big.Int).Mul(x[i], y[j]) }
	return element{new(big.Int).Sub(mul(0, 0), mul(1, 1)), new(big.Int).Add(mul(0, 1), mul(1, 0))}
}

// values returns the edges of the range, then numbers made of extreme words.
func (f field) values(random *rand.Rand, count int) []*big.Int {
	var values []*big.Int
	for _, centre := range []*big.Int{new(big.Int), f.modulus, f.bound, new(big.Int).Rsh(f.modulus, 1)} {
		for offset := int64(-2); offset <= 2; offset++ {
			if v := new(big.Int).Add(centre, big.NewInt(offset)); v.Sign() >= 0 && v.Cmp(f.bound) < 0 {
				values = append(values, v)
			}
		}
	}
	for len(values) < count {
		v := new(big.Int)
		for range f.bytes / 4 {
			word := []uint32{0, 1, 1 << 31, 1<<32 - 1, 1<<32 - 1, random.Uint32()}[random.IntN(6)]
			v.Lsh(v, 32).Add(v, big.NewInt(int64(word)))
		}
		if v.Cmp(f.bound) >= 0 { // Keep the low words, under the largest top word.
			top := new(big.Int).Rsh(f.bound, uint(8*f.bytes-32))
			top.Sub(top, big.NewInt(1)).Lsh(top, uint(8*f.bytes-32))
			v.Rsh(v, 32).Add(v, top)
		}
		values = append(values, v)
	}
	return values
}

func TestFieldArithmeticAtItsBounds(t *testing.T) {
	twiceP := new(big.Int).Lsh(fp.Modulus(), 1)
	for name, f := range map[string]field{
		"Fr":  {gpuapi.Fr, fr.Modulus(), fr.Modulus(), fr.Bytes, 1},
		"Fp":  {gpuapi.Fp, fp.Modulus(), twiceP, fp.Bytes, 1},
		"Fp2": {gpuapi.Fp2, fp.Modulus(), twiceP, fp.Bytes, 2},

		"Fp in limbs":  {gpuapi.FpLimbs, fp.Modulus(), twiceP, fp.Bytes, 1},
		"Fp2 in limbs": {gpuapi.Fp2Limbs, fp.Modulus(), twiceP, fp.Bytes, 2},
	} {
		t.Run(name, func(t *testing.T) { probeField(t, f) })
	}
}

func probeField(t *testing.T, f field) {
	b := gputest.NewBench(t)
	random := rand.New(rand.NewPCG(1, 2))
	values := f.values(random, 90)
	if f.id == gpuapi.FpLimbs || f.id == gpuapi.Fp2Limbs {
		values = append(values[:50], extremeLimbs(random, 42, f.bound)...)
	}
	var pairs [][2]element
	var input []byte
	for _, x := range values {
		for _, y := range values {
			pair := [2]element{{x, new(big.Int)}, {y, new(big.Int)}}
			for i := range pair {
				if f.parts == 2 {
					pair[i][1] = values[random.IntN(len(values))]
				}
				for _, part := range pair[i][:f.parts] {
					word := part.FillBytes(make([]byte, f.bytes))
					slices.Reverse(word)
					input = append(input, word...)
				}
			}
			pairs = append(pairs, pair)
		}
	}
	results := b.Alloc(3 * len(input))
	b.ProbeField(f.id, results, gputest.Put(b, input), len(pairs))
	output := gputest.Get[byte](b, results, 3*len(input))

	for _, pair := range pairs {
		x, y := pair[0], pair[1]
		wants := []element{f.add(x, y), f.add(x, f.neg(y)), f.neg(x), f.product(x, y), f.product(x, x), f.product(f.add(x, y), y)}
		for operation, want := range wants {
			for _, part := range want[:f.parts] {
				slices.Reverse(output[:f.bytes])
				got := new(big.Int).SetBytes(output[:f.bytes])
				output = output[f.bytes:]
				inRange := got.Cmp(f.bound) < 0
				if operation >= 3 {
					got.Lsh(got, uint(8*f.bytes))
				}
				if !inRange || got.Sub(got, part).Mod(got, f.modulus).Sign() != 0 {
					require.Failf(t, "wrong result", "operation %d on %x and %x", operation, x, y)
				}
			}
		}
	}
}
