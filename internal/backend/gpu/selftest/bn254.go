package selftest

import (
	"github.com/consensys/gnark-crypto/ecc/bn254"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/ntt"
)

func bn254ChecksFor(card device.Properties) []check {
	logSize, uniform, skewed := sizesFor(card)
	return []check{
		{"BN254's NTT", func(b *bench) error { return bn254Transforms(b, logSize) }},
		{"BN254's sparse matrices", sparseProduct(device.BN254)},
		{"BN254's merging in G1", mergeIn[bn254.G1Affine](device.BN254G1)},
		{"BN254's merging in G2", mergeIn[bn254.G2Affine](device.BN254G2)},
		{"BN254's G1 MSM", sumIn[bn254.G1Affine](device.BN254G1, uniform)},
		{"BN254's skewed G1 MSM", sumIn[bn254.G1Affine](device.BN254G1, skewed)},
		{"BN254's G2 MSM", sumIn[bn254.G2Affine](device.BN254G2, uniform)},
		{"BN254's skewed G2 MSM", sumIn[bn254.G2Affine](device.BN254G2, skewed)},
	}
}

// bn254Transforms takes the steps of a quotient, and compares the end with gnark-crypto's: it
// interpolates values, and squares that polynomial on the coset.
func bn254Transforms(b *bench, logSize int) error {
	const curve = device.BN254
	planner, want := ntt.Planner(b.card), make(fr.Vector, 1<<logSize)
	want[0].SetUint64(5)
	for i := 1; i < len(want); i++ {
		want[i].Square(&want[i-1])
	}
	values, memory := put(b, want), b.scope.Alloc(planner.TableBytes(curve, logSize))
	if err := b.scope.Err(); err != nil {
		return err
	}
	size := fr.NewElement(1 << logSize)
	tables := planner.Tabulate(b.Stream, curve, memory, logSize)
	b.BitReverse(curve, values, logSize, curve.Inverse(size))
	tables.Inverse(b.Stream, values, logSize, false, 0)
	tables.Forward(b.Stream, values, logSize, true)
	tables.Inverse(b.Stream, values, logSize, true, values)
	// The upload may read the input until the stream is idle.
	if err := b.Sync(); err != nil {
		return err
	}

	domain := fft.NewDomain(1<<logSize, fft.WithShift(curve.RootOfUnity(logSize+1)))
	utils.BitReverse(want)
	domain.FFTInverse(want, fft.DIT)
	domain.FFT(want, fft.DIF, fft.OnCoset())
	want.Mul(want, want)
	domain.FFTInverse(want, fft.DIT, fft.OnCoset())
	want.ScalarMul(want, &size)
	return expect(b, "square", values, want)
}
