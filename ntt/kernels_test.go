package ntt

import (
	"fmt"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestTransformsAgreeWithGnark(t *testing.T) {
	// These reach every count of levels in a round, a tenth level, and three passes.
	logSizes := []int{0, 1, 2, 5, 10, 11, 12, 13, 14, 16}
	if !devicetest.Slow(t) {
		logSizes = append(logSizes, 15, 17, 18, 19, 20, 21, 22)
	}
	for _, logSize := range logSizes {
		for _, coset := range []bool{false, true} {
			for _, card := range devicetest.SharedSizes(t) {
				t.Run(fmt.Sprint(logSize, coset, card.Properties().Tuning.SharedBytes), func(t *testing.T) {
					b := devicetest.BenchOn(t, card)
					// Tables serve smaller sizes too.
					checkTransforms(t, b, tabulate(b, logSize+logSize%2), logSize, coset)
				})
			}
		}
	}
}

func TestDifferentiationWeighsCoefficientsByTheirExponents(t *testing.T) {
	logSizes := []int{0, 1, 6, 12}
	if !devicetest.Slow(t) {
		logSizes = append(logSizes, 19, 21)
	}
	for _, logSize := range logSizes {
		for _, card := range devicetest.SharedSizes(t) {
			b := devicetest.BenchOn(t, card)
			checkDifferentiation(t, b, tabulate(b, logSize), logSize)
		}
	}
}

func checkDifferentiation(t *testing.T, b *devicetest.Bench, transforms device.Transforms, logSize int) {
	n := 1 << logSize
	values, want := devicetest.Scalars(3, n), make([]fr.Element, n)
	copy(values[n/2:], devicetest.EdgeScalars())
	for j := range want {
		want[j].SetUint64(uint64(j*n)).Mul(&want[j], &values[j])
	}
	domain := fft.NewDomain(uint64(n))
	for _, polynomial := range [][]fr.Element{values, want} {
		domain.FFT(polynomial, fft.DIF)
		utils.BitReverse(polynomial)
	}
	data := devicetest.Put(b, values)
	transforms.Differentiate(b, data, logSize)
	require.True(t, slices.Equal(want, devicetest.Get[fr.Element](b, data, n)), logSize)
}

func checkTransforms(t *testing.T, b *devicetest.Bench, transforms device.Transforms, logSize int, coset bool) {
	n := 1 << logSize
	domain := fft.NewDomain(uint64(n), fft.WithShift(device.RootOfUnity(logSize+1)))
	var options []fft.Option
	if coset {
		options = append(options, fft.OnCoset())
	}

	want, factors := devicetest.Scalars(1, n), devicetest.Scalars(2, n)
	copy(want[n/2:], devicetest.EdgeScalars())
	data := devicetest.Put(b, want)
	transforms.Forward(b, data, logSize, coset)
	domain.FFT(want, fft.DIF, options...)
	require.True(t, slices.Equal(want, devicetest.Get[fr.Element](b, data, n)), "forward")

	var factorsOnCard device.Ptr
	if coset {
		factorsOnCard = devicetest.Put(b, factors)
		want.Mul(want, factors)
	}
	transforms.Inverse(b, data, logSize, coset, factorsOnCard)
	domain.FFTInverse(want, fft.DIT, options...)
	size := fr.NewElement(uint64(n))
	want.ScalarMul(want, &size)
	require.True(t, slices.Equal(want, devicetest.Get[fr.Element](b, data, n)), "inverse")
}

func tabulate(b *devicetest.Bench, logSize int) device.Transforms {
	p := &planner{card: b.Card}
	return p.Tabulate(b, device.BLS12381, b.Alloc(p.TableBytes(device.BLS12381, logSize)), logSize)
}

func tabulateWords(b *devicetest.Bench, logSize int) twiddles {
	return fillTwiddles(b, device.BLS12381, b.Alloc(twiddleBytes(logSize)), logSize)
}
