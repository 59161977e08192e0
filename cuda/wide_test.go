package cuda_test

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// integersBelow models plain integers of so many times the width of a curve's Fp.
func integersBelow(curve device.Curve, bound *big.Int, widths int) field {
	p, bytes := devicetest.BaseModulus(curve)
	return field{modulus: p, bound: bound, bytes: widths * bytes, parts: 1}
}

// baseField returns a curve's p and R.
func baseField(curve device.Curve) (p, montgomeryR *big.Int) {
	p, bytes := devicetest.BaseModulus(curve)
	return p, new(big.Int).Lsh(big.NewInt(1), uint(8*bytes))
}

// hardToReduce returns integers below highBound * R: extreme halves, and those whose residue is
// next to a multiple of p, where the estimate of the quotient turns over.
func hardToReduce(curve device.Curve, random *rand.Rand, highBound *big.Int) (values []*big.Int) {
	p, montgomeryR := baseField(curve)
	inverseR := new(big.Int).ModInverse(montgomeryR, p)
	highs := integersBelow(curve, highBound, 1).values(random, 30)
	for _, low := range integersBelow(curve, montgomeryR, 1).values(random, 60) {
		join := func(high *big.Int) {
			if high.Sign() >= 0 && high.Cmp(highBound) < 0 {
				values = append(values, new(big.Int).Add(low, new(big.Int).Mul(high, montgomeryR)))
			}
		}
		for _, high := range highs {
			join(high)
		}
		cancelling := new(big.Int).Mul(low, inverseR)
		for cancelling.Neg(cancelling).Mod(cancelling, p); cancelling.Cmp(highBound) < 0; cancelling.Add(cancelling, p) {
			for _, offset := range []*big.Int{big.NewInt(-1), new(big.Int), new(big.Int).Rsh(p, 13)} {
				join(new(big.Int).Add(cancelling, offset))
			}
		}
	}
	return values
}

func TestWideProductsAndTheirReductionAtTheirBounds(t *testing.T) {
	for _, curve := range device.Curves {
		p, montgomeryR := baseField(curve)
		inWords := montgomeryR
		if curve == device.BLS12381 {
			inWords = new(big.Int).Sub(montgomeryR, p)
		}
		t.Run(curve.String()+"/tensor cores", func(t *testing.T) { probeWide(t, curve, true, montgomeryR) })
		t.Run(curve.String()+"/words", func(t *testing.T) { probeWide(t, curve, false, inWords) })
	}
}

func probeWide(t *testing.T, curve device.Curve, tensor bool, highBound *big.Int) {
	b, random := devicetest.NewBench(t), rand.New(rand.NewPCG(5, 6))
	p, montgomeryR := baseField(curve)
	narrow, wide := integersBelow(curve, new(big.Int).Rsh(montgomeryR, 1), 1), integersBelow(curve, nil, 2)
	factors, totals := narrow.values(random, 200), hardToReduce(curve, random, highBound)
	var input []byte
	var pairs [][2]*big.Int
	for i, total := range totals {
		x, y := factors[i%len(factors)], factors[random.IntN(len(factors))]
		if i%7 == 0 { // The largest that x allows.
			y = new(big.Int).Sub(montgomeryR, big.NewInt(1))
			if curve == device.BLS12381 {
				y.Sub(y, x)
			}
		}
		pairs = append(pairs, [2]*big.Int{x, y})
		input = wide.encode(narrow.encode(narrow.encode(input, element{x}), element{y}), element{total})
	}
	resultBytes := 5 * narrow.bytes * len(totals)
	results := b.Alloc(resultBytes)
	b.ProbeWide(curve, tensor, results, devicetest.Put(b, input), len(totals))
	output := devicetest.Get[byte](b, results, resultBytes)

	bound := new(big.Int).Add(p, new(big.Int).Div(p, big.NewInt(10_000)))
	for i, total := range totals {
		x, y := pairs[i][0], pairs[i][1]
		require.Zero(t, wide.decode(&output).Cmp(new(big.Int).Mul(x, y)), "%x * %x", x, y)
		require.Zero(t, wide.decode(&output).Cmp(new(big.Int).Mul(x, x)), "%x squared", x)
		got := narrow.decode(&output)
		require.Negative(t, got.Cmp(bound), "%x reduced to %x", total, got)
		require.Zero(t, got.Mul(got, montgomeryR).Sub(got, total).Mod(got, p).Sign(), "%x reduced", total)
	}
}
