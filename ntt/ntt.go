// Package ntt computes number-theoretic transforms over the scalar field of
// BLS12-381, on the CPU or on an NVIDIA card.
//
// The root of unity of order n is w = 7^((r-1)/n), as in bellperson and
// gnark-crypto. Inputs and outputs are in natural order.
package ntt

import (
	"context"
	"fmt"
	"math"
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
	var err error
	switch n := len(values); {
	case bits.OnesCount(uint(n)) != 1 || n > 1<<device.MaxLogSize:
		err = fmt.Errorf("the number of values is %d, but must be a power of two up to 2^%d", n, device.MaxLogSize)
	case ctx.Err() != nil:
		err = ctx.Err()
	case opts.Device == nil:
		onCPU(values, inverse)
	default:
		err = onCard((*device.Handle)(opts.Device).Card(), values, inverse)
	}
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

func onCard(card device.Card, values []fr.Element, inverse bool) error {
	if err := card.Open(); err != nil {
		return err
	}
	logSize, host := bits.TrailingZeros(uint(len(values))), device.Bytes(values)
	scope := device.NewMemory(card, math.MaxInt).NewScope()
	defer scope.Free()
	data, tables, stream := scope.Alloc(len(host)), scope.Alloc(device.TwiddleBytes(logSize)), scope.Stream(false)
	if err := scope.Err(); err != nil {
		return err
	}
	twiddles := device.NewTwiddles(stream, tables, logSize)
	stream.Upload(data, host)
	if inverse {
		scale := fr.NewElement(uint64(len(values)))
		stream.BitReverse(data, logSize, *scale.Inverse(&scale))
		stream.NTT(data, twiddles.Inverse(logSize, false))
	} else {
		stream.NTT(data, twiddles.Forward(logSize, false))
		stream.BitReverse(data, logSize, fr.One())
	}
	stream.Download(host, data)
	return stream.Sync()
}
