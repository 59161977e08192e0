package cuda_test

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// montgomeryR is 2^384.
var montgomeryR = new(big.Int).Lsh(big.NewInt(1), 8*fp.Bytes)

// integersBelow models plain integers of so many bytes.
func integersBelow(bound *big.Int, bytes int) field {
	return field{modulus: fp.Modulus(), bound: bound, bytes: bytes, parts: 1}
}

// hardToReduce returns integers below highBound * R: extreme halves, and those whose residue is
// next to a multiple of p, where the estimate of the quotient turns over.
func hardToReduce(random *rand.Rand, highBound *big.Int) (values []*big.Int) {
	p := fp.Modulus()
	inverseR := new(big.Int).ModInverse(montgomeryR, p)
	highs := integersBelow(highBound, fp.Bytes).values(random, 30)
	for _, low := range integersBelow(montgomeryR, fp.Bytes).values(random, 60) {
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
	t.Run("tensor cores", func(t *testing.T) { probeWide(t, true, montgomeryR) })
	t.Run("words", func(t *testing.T) { probeWide(t, false, new(big.Int).Sub(montgomeryR, fp.Modulus())) })
}

func probeWide(t *testing.T, tensor bool, highBound *big.Int) {
	b, random, p := devicetest.NewBench(t), rand.New(rand.NewPCG(5, 6)), fp.Modulus()
	narrow, wide := integersBelow(new(big.Int).Rsh(montgomeryR, 1), fp.Bytes), integersBelow(nil, 2*fp.Bytes)
	factors, totals := narrow.values(random, 200), hardToReduce(random, highBound)
	var input []byte
	var pairs [][2]*big.Int
	for i, total := range totals {
		x, y := factors[i%len(factors)], factors[random.IntN(len(factors))]
		if i%7 == 0 { // The largest that x allows.
			y = new(big.Int).Sub(montgomeryR, x)
			y.Sub(y, big.NewInt(1))
		}
		pairs = append(pairs, [2]*big.Int{x, y})
		input = wide.encode(narrow.encode(narrow.encode(input, element{x}), element{y}), element{total})
	}
	resultBytes := 5 * fp.Bytes * len(totals)
	results := b.Alloc(resultBytes)
	b.ProbeWide(device.BLS12381, tensor, results, devicetest.Put(b, input), len(totals))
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
