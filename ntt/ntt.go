// Package ntt computes number-theoretic transforms over the scalar fields of
// BLS12-381 and BN254, on the CPU or on an NVIDIA card.
//
// The root of unity of order n is w = 7^((r-1)/n), as in bellperson and
// gnark-crypto. Inputs and outputs are in natural order.
//
// [Forward] and [Inverse] copy the values to the card and back in each call. A [Vector]
// keeps them there, with its twiddles. The prover runs the same code.
//
// Those names are for BLS12-381. BN254 has the same ones with a suffix, such as [ForwardBN254].
package ntt

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
)

// Options say where a transform runs. The zero value uses every core of the CPU.
type Options struct {
	// Device is the card to use. Its memory is taken for the call alone.
	Device *cuda.Device
}

// Forward replaces a polynomial's coefficients with its values at 1, w, w^2 and
// so on. Their number must be a power of two, at most 2^28. A transform that has
// begun runs to its end, whatever becomes of ctx.
func Forward(ctx context.Context, values []fr.Element, opts Options) error {
	return transform(ctx, device.BLS12381, onCPU, values, false, opts)
}

// Inverse undoes [Forward].
func Inverse(ctx context.Context, values []fr.Element, opts Options) error {
	return transform(ctx, device.BLS12381, onCPU, values, true, opts)
}

func transform[Element any](ctx context.Context, curve device.Curve, onCPU func([]Element, bool), values []Element, inverse bool, opts Options) error {
	if _, err := logOf(curve, len(values)); err != nil || ctx.Err() != nil {
		return named(cmp.Or(err, ctx.Err()))
	}
	if opts.Device != nil {
		return onCard(context.WithoutCancel(ctx), On(opts.Device, 0), curve, values, inverse)
	}
	onCPU(values, inverse)
	return nil
}

func logOf(curve device.Curve, n int) (int, error) {
	if bits.OnesCount(uint(n)) != 1 || n < 0 || n > 1<<curve.MaxLogTransform() {
		return 0, fmt.Errorf("the number of values is %d, but must be a power of two up to 2^%d", n, curve.MaxLogTransform())
	}
	return bits.TrailingZeros(uint(n)), nil
}

// named puts the package's name before an error, if there is one.
func named(err error) error {
	if err != nil {
		return fmt.Errorf("ntt: %w", err)
	}
	return nil
}

func onCPU(values []fr.Element, inverse bool) {
	domain := fft.NewDomain(uint64(len(values)))
	if inverse {
		domain.FFTInverse(values, fft.DIF)
	} else {
		domain.FFT(values, fft.DIF)
	}
	utils.BitReverse(values)
}

func onCard[Element any](ctx context.Context, card *Card, curve device.Curve, values []Element, inverse bool) error {
	var v vector[Element]
	if err := v.open(card, curve, len(values)); err != nil {
		return err
	}
	defer v.Close()
	transform := v.Forward
	if inverse {
		transform = v.Inverse
	}
	if err := v.Set(0, values); err != nil {
		return err
	}
	if err := transform(ctx); err != nil {
		return err
	}
	return v.Get(0, values)
}
