package cpu

import (
	"context"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// quotientSteps returns the steps that take a, b and c from evaluations over
// the domain to the coefficients of h = (ab − c)/(xⁿ − 1), in a.
//
// On the coset gH, xⁿ is the constant gⁿ, so h = (ab mod (xⁿ − gⁿ) − c)/(gⁿ − 1).
// c is therefore needed only as coefficients, which makes six transforms.
func quotientSteps(a, b, c fr.Vector) []func() {
	domain := fft.NewDomain(uint64(len(a)), fft.WithoutPrecompute())
	one := fr.One()
	var scale fr.Element
	scale.Exp(domain.FrMultiplicativeGen, big.NewInt(int64(len(a)))).Sub(&scale, &one).Inverse(&scale)

	// DIF leaves its result in bit-reversed order, and DIT expects it.
	return []func(){
		func() { domain.FFTInverse(a, fft.DIF) },
		func() { domain.FFT(a, fft.DIT, fft.OnCoset()) },
		func() { domain.FFTInverse(b, fft.DIF) },
		func() { domain.FFT(b, fft.DIT, fft.OnCoset()) },
		func() { domain.FFTInverse(c, fft.DIF) },
		func() {
			pointwise(a, b, func(a, b fr.Vector) { a.Mul(a, b) })
			domain.FFTInverse(a, fft.DIF, fft.OnCoset())
			pointwise(a, c, func(a, c fr.Vector) {
				a.Sub(a, c)
				a.ScalarMul(a, &scale)
			})
			utils.BitReverse(a)
		},
	}
}

func pointwise(x, y fr.Vector, do func(x, y fr.Vector)) {
	// Nothing here can fail, and a step that works in place must not stop halfway.
	_ = parallel.Chunks(context.Background(), len(x), 1<<14, func(first, end int) error {
		do(x[first:end], y[first:end])
		return nil
	})
}
