package cpu

import (
	"context"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	bn254fft "github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A domain transforms over the powers of a root of unity, or over their coset by shift.
// Values are in natural order, and coefficients in bit-reversed order.
type domain[E any] struct {
	interpolate, toCoset, fromCoset func([]E)
	shift                           E
}

func blsDomain(n int) domain[fr.Element] {
	d := fft.NewDomain(uint64(n), fft.WithoutPrecompute())
	return domain[fr.Element]{
		interpolate: func(v []fr.Element) { d.FFTInverse(v, fft.DIF) },
		toCoset:     func(v []fr.Element) { d.FFT(v, fft.DIT, fft.OnCoset()) },
		fromCoset:   func(v []fr.Element) { d.FFTInverse(v, fft.DIF, fft.OnCoset()) },
		shift:       d.FrMultiplicativeGen,
	}
}

func bn254Domain(n int) domain[bn254fr.Element] {
	d := bn254fft.NewDomain(uint64(n), bn254fft.WithoutPrecompute())
	return domain[bn254fr.Element]{
		interpolate: func(v []bn254fr.Element) { d.FFTInverse(v, bn254fft.DIF) },
		toCoset:     func(v []bn254fr.Element) { d.FFT(v, bn254fft.DIT, bn254fft.OnCoset()) },
		fromCoset:   func(v []bn254fr.Element) { d.FFTInverse(v, bn254fft.DIF, bn254fft.OnCoset()) },
		shift:       d.FrMultiplicativeGen,
	}
}

// scalar is a curve's *fr.Element, and vector its *fr.Vector.
type (
	scalar[E any] interface {
		*E
		Sub(x, y *E) *E
		Mul(x, y *E) *E
		Inverse(x *E) *E
		SetOne() *E
		Exp(E, *big.Int) *E
	}
	vector[V, E any] interface {
		*V
		Mul(x, y V)
		Sub(x, y V)
		ScalarMul(V, *E)
	}
)

func (k *key) quotientSteps() []func() {
	n, reversed := 1<<k.spec.LogDomain, k.spec.H == frontend.ReversedCoefficients
	if k.spec.Curve == ecc.BN254 {
		view := device.Values[bn254fr.Element]
		return quotientSteps(bn254Domain(n), bn254fr.Vector(view(k.a)), view(k.b), view(k.c), reversed)
	}
	view := device.Values[fr.Element]
	return quotientSteps(blsDomain(n), fr.Vector(view(k.a)), view(k.b), view(k.c), reversed)
}

// quotientSteps returns the steps that take a, b and c from evaluations over the domain to the
// coefficients of h = (ab − c)/(xⁿ − 1), in a, in natural or in bit-reversed order.
//
// On the coset gH, xⁿ is the constant gⁿ, so h = (ab mod (xⁿ − gⁿ) − c)/(gⁿ − 1).
// c is therefore needed only as coefficients, which makes six transforms.
func quotientSteps[V ~[]E, E any, PE scalar[E], PV vector[V, E]](d domain[E], a, b, c V, reversed bool) []func() {
	scale := PE(new(E))
	scale.Inverse(scale.Sub(scale.Exp(d.shift, big.NewInt(int64(len(a)))), PE(new(E)).SetOne()))
	return []func(){
		func() { d.interpolate(a) },
		func() { d.toCoset(a) },
		func() { d.interpolate(b) },
		func() { d.toCoset(b) },
		func() { d.interpolate(c) },
		func() {
			pointwise(a, b, func(a, b V) { PV(&a).Mul(a, b) })
			d.fromCoset(a)
			pointwise(a, c, func(a, c V) {
				PV(&a).Sub(a, c)
				PV(&a).ScalarMul(a, scale)
			})
			if !reversed {
				utils.BitReverse(a)
			}
		},
	}
}

func pointwise[V ~[]E, E any](x, y V, do func(x, y V)) {
	// Nothing here can fail, and a step that works in place must not stop halfway.
	_ = parallel.Chunks(context.Background(), len(x), 1<<14, func(first, end int) error {
		do(x[first:end], y[first:end])
		return nil
	})
}
