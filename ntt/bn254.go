package ntt

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
)

// ForwardBN254 is [Forward] over the scalar field of BN254, where w = 5^((r-1)/n) as in
// gnark-crypto. It takes at most 2^27 values.
func ForwardBN254(ctx context.Context, values []fr.Element, opts Options) error {
	return transform(ctx, device.BN254, onCPUBN254, values, false, opts)
}

// InverseBN254 undoes [ForwardBN254].
func InverseBN254(ctx context.Context, values []fr.Element, opts Options) error {
	return transform(ctx, device.BN254, onCPUBN254, values, true, opts)
}

func onCPUBN254(values []fr.Element, inverse bool) {
	domain := fft.NewDomain(uint64(len(values)))
	if inverse {
		domain.FFTInverse(values, fft.DIF)
	} else {
		domain.FFT(values, fft.DIF)
	}
	utils.BitReverse(values)
}

// A VectorBN254 is a [Vector] of BN254's scalars.
type VectorBN254 struct{ vector[fr.Element] }

// NewVectorBN254 is [Card.NewVector] on BN254, where n is at most 2^27.
func (c *Card) NewVectorBN254(n int) (*VectorBN254, error) {
	v := new(VectorBN254)
	if err := v.open(c, device.BN254, n); err != nil {
		return nil, err
	}
	return v, nil
}
