// Package ntt computes number-theoretic transforms over the scalar field of
// BLS12-381, on the CPU or on an NVIDIA card.
//
// The root of unity of order n is w = 7^((r-1)/n), as in bellperson and
// gnark-crypto. Inputs and outputs are in natural order.
//
// [Forward] and [Inverse] copy the values to the card and back in each call. A [Vector]
// keeps them there, with its twiddles. The prover runs the same code.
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
	return transform(ctx, values, false, opts)
}

// Inverse undoes [Forward].
func Inverse(ctx context.Context, values []fr.Element, opts Options) error {
	return transform(ctx, values, true, opts)
}

func transform(ctx context.Context, values []fr.Element, inverse bool, opts Options) error {
	if _, err := logOf(len(values)); err != nil || ctx.Err() != nil {
		return named(cmp.Or(err, ctx.Err()))
	}
	if opts.Device != nil {
		return onCard(context.WithoutCancel(ctx), On(opts.Device, 0), values, inverse)
	}
	onCPU(values, inverse)
	return nil
}

func logOf(n int) (int, error) {
	if bits.OnesCount(uint(n)) != 1 || n < 0 || n > 1<<device.MaxLogSize {
		return 0, fmt.Errorf("the number of values is %d, but must be a power of two up to 2^%d", n, device.MaxLogSize)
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

func onCard(ctx context.Context, card *Card, values []fr.Element, inverse bool) error {
	v, err := card.NewVector(len(values))
	if err != nil {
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
