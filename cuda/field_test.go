package cuda_test

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// A field is the plain model of one of the card's. An element is a + bu with
// u^2 = -1, and b = 0 outside Fp2; its parts are Montgomery forms below bound.
type field struct {
	curve          device.Curve
	id             device.Field
	modulus, bound *big.Int
	bytes, parts   int
}

// overFp returns Fp or Fp2, whose parts the card keeps below 2p.
func overFp(curve device.Curve, id device.Field, parts int) field {
	p, bytes := devicetest.BaseModulus(curve)
	return field{curve, id, p, new(big.Int).Lsh(p, 1), bytes, parts}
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

// encode appends x as the card stores it.
func (f field) encode(to []byte, x element) []byte {
	for _, part := range x[:f.parts] {
		word := part.FillBytes(make([]byte, f.bytes))
		slices.Reverse(word)
		to = append(to, word...)
	}
	return to
}

// decode takes one part of an element off the front of the card's output.
func (f field) decode(from *[]byte) *big.Int {
	word := (*from)[:f.bytes]
	*from = (*from)[f.bytes:]
	slices.Reverse(word)
	return new(big.Int).SetBytes(word)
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
	for _, curve := range device.Curves {
		for name, f := range map[string]field{
			"Fr":  {curve, device.Fr, curve.Order(), curve.Order(), device.ScalarBytes, 1},
			"Fp":  overFp(curve, device.Fp, 1),
			"Fp2": overFp(curve, device.Fp2, 2),
		} {
			t.Run(curve.String()+"/"+name, func(t *testing.T) { probeField(t, f) })
		}
	}
}

func probeField(t *testing.T, f field) {
	b := devicetest.NewBench(t)
	random := rand.New(rand.NewPCG(1, 2))
	values := f.values(random, 90)
	var pairs [][2]element
	var input []byte
	for _, x := range values {
		for _, y := range values {
			pair := [2]element{{x, new(big.Int)}, {y, new(big.Int)}}
			for i := range pair {
				if f.parts == 2 {
					pair[i][1] = values[random.IntN(len(values))]
				}
				input = f.encode(input, pair[i])
			}
			pairs = append(pairs, pair)
		}
	}
	results := b.Alloc(3 * len(input))
	b.ProbeField(f.curve, f.id, results, devicetest.Put(b, input), len(pairs))
	output := devicetest.Get[byte](b, results, 3*len(input))

	for _, pair := range pairs {
		x, y := pair[0], pair[1]
		wants := []element{f.add(x, y), f.add(x, f.neg(y)), f.neg(x), f.product(x, y), f.product(x, x), f.product(f.add(x, y), y)}
		for operation, want := range wants {
			for _, part := range want[:f.parts] {
				got := f.decode(&output)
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

// inverse returns the reduced Montgomery form of the inverse of x, or zero for zero.
func (f field) inverse(x element) element {
	conjugate := element{x[0], new(big.Int).Neg(x[1])}
	scale := new(big.Int).ModInverse(f.product(x, conjugate)[0], f.modulus)
	if scale == nil {
		scale = new(big.Int)
	}
	y := f.product(conjugate, element{scale.Lsh(scale, uint(2*8*f.bytes)), new(big.Int)})
	return element{y[0].Mod(y[0], f.modulus), y[1].Mod(y[1], f.modulus)}
}

// hardToInvert returns both representatives of the edges and of the numbers around each
// power of two, whose runs of equal bits drive a division step's matrix to its bound. Each
// comes as the stored words, as the number that they stand for, and as the result.
func (f field) hardToInvert(random *rand.Rand) (values []*big.Int) {
	seeds := f.values(random, 200)
	for bit := range uint(f.bound.BitLen()) {
		for offset := int64(-1); offset <= 1; offset++ {
			v := new(big.Int).Lsh(big.NewInt(1), bit)
			seeds = append(seeds, v.Add(v, big.NewInt(offset)), new(big.Int).Neg(v))
		}
	}
	for _, seed := range seeds {
		montgomery := new(big.Int).Lsh(seed, uint(8*f.bytes))
		for _, v := range []*big.Int{seed, montgomery, f.inverse(element{seed, new(big.Int)})[0]} {
			v = new(big.Int).Mod(v, f.modulus)
			values = append(values, v, new(big.Int).Add(v, f.modulus))
		}
	}
	return values
}

func (f field) uniform(random *rand.Rand) *big.Int {
	v := new(big.Int)
	for range f.bytes/8 + 1 {
		v.Lsh(v, 64).Add(v, new(big.Int).SetUint64(random.Uint64()))
	}
	return v.Mod(v, f.bound)
}

func TestInverseAtItsBounds(t *testing.T) {
	for name, f := range map[string]field{
		"Fp":  overFp(device.BLS12381, device.Fp, 1),
		"Fp2": overFp(device.BLS12381, device.Fp2, 2),
	} {
		t.Run(name, func(t *testing.T) { probeInverse(t, f) })
	}
}

func probeInverse(t *testing.T, f field) {
	b := devicetest.NewBench(t)
	random := rand.New(rand.NewPCG(3, 4))
	values := f.hardToInvert(random)
	for range 4000 {
		values = append(values, f.uniform(random))
	}
	var elements []element
	for _, v := range values {
		elements = append(elements, element{v, new(big.Int)})
		if f.parts == 2 {
			elements = append(elements, element{values[random.IntN(len(values))], v})
		}
	}
	var input []byte
	for _, x := range elements {
		input = f.encode(input, x)
	}
	address := devicetest.Put(b, input)
	b.ProbeInverse(f.id, address, len(elements))
	output := devicetest.Get[byte](b, address, len(input))

	for _, x := range elements {
		want := f.inverse(x)
		for _, part := range want[:f.parts] {
			if got := f.decode(&output); got.Cmp(f.bound) >= 0 || new(big.Int).Mod(got, f.modulus).Cmp(part) != 0 {
				require.Failf(t, "wrong inverse", "of %x: got %x, want %x", x, got, part)
			}
		}
	}
}
