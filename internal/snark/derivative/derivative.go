// Package derivative applies D = X·d/dX, on the host, to a polynomial that is given by its
// values on a domain. With n the domain's size and w its root, D is the matrix
//
//	D[i][k] = Σ_j j w^(j(i-k)) / n
package derivative

import (
	"context"
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// HeapBytes returns what either function allocates for n values: the twiddles of two FFTs.
func HeapBytes(n int) int { return 2 * (n / 8) * fr.Bytes }

// Apply multiplies values, a power of two of them, by D. It uses every core.
func Apply(ctx context.Context, values []fr.Element) error {
	return scaleByIndex(ctx, values, (*fft.Domain).FFTInverse, (*fft.Domain).FFT)
}

// ApplyTransposed is Apply for the transpose of D.
func ApplyTransposed(ctx context.Context, values []fr.Element) error {
	return scaleByIndex(ctx, values, (*fft.Domain).FFT, (*fft.Domain).FFTInverse)
}

type transform func(*fft.Domain, []fr.Element, fft.Decimation, ...fft.Option)

// scaleByIndex multiplies element j by j between two transforms, where the order is
// bit-reversed.
func scaleByIndex(ctx context.Context, values []fr.Element, before, after transform) error {
	n := uint64(len(values))
	domain := fft.NewDomain(n, fft.WithoutPrecompute())
	before(domain, values, fft.DIF)
	err := parallel.Chunks(ctx, len(values), 1<<15, func(first, end int) error {
		for i := first; i < end; i++ {
			j := fr.NewElement(bits.Reverse64(uint64(i)) >> bits.LeadingZeros64(n-1))
			values[i].Mul(&values[i], &j)
		}
		return nil
	})
	if err == nil {
		after(domain, values, fft.DIT)
	}
	return err
}
