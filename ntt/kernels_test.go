package ntt

import (
	"fmt"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	bn254fft "github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestTransformsAgreeWithGnark(t *testing.T) {
	// These reach every count of levels in a pass. A twisted pass begins with the coset of 2^18.
	logSizes := []int{0, 1, 2, 5, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19}
	if !devicetest.Slow(t) {
		logSizes = append(logSizes, 20, 21, 22)
	}
	for _, curve := range device.Curves {
		for _, logSize := range logSizes {
			for _, coset := range []bool{false, true} {
				t.Run(fmt.Sprint(curve, "/", logSize, coset), func(t *testing.T) {
					b := devicetest.NewBench(t)
					// Tables serve smaller sizes too.
					checkTransforms(t, b, curve, tabulate(b, curve, logSize+logSize%2), logSize, coset)
				})
			}
		}
	}
}

func TestDifferentiationWeighsCoefficientsByTheirExponents(t *testing.T) {
	logSizes := []int{0, 1, 6, 10, 12, 19}
	if !devicetest.Slow(t) {
		logSizes = append(logSizes, 18, 21)
	}
	for _, logSize := range logSizes {
		b := devicetest.NewBench(t)
		checkDifferentiation(t, b, tabulate(b, device.BLS12381, logSize), logSize)
	}
}

func TestDifferentiatedPartsAddUpToTheWhole(t *testing.T) {
	// Parts of 2^18 are the least with a twisted pass.
	cases := [][2]int{{0, 1}, {5, 3}, {10, 1}, {11, 2}, {18, 1}}
	if !devicetest.Slow(t) {
		cases = append(cases, [2]int{18, 2}, [2]int{19, 2}, [2]int{21, 1})
	}
	for _, c := range cases {
		b, part := devicetest.NewBench(t), device.Part{LogSize: c[0], LogParts: c[1]}
		transforms := tabulate(b, device.BLS12381, c[0]+c[1])
		values, want := derivativeCase(c[0] + c[1])
		got, scaled := make(fr.Vector, len(want)), make(fr.Vector, 1<<part.LogSize)
		for part.Node = range 1 << part.LogParts {
			folded := make(fr.Vector, len(scaled))
			for _, fold := range part.Folds(false) {
				scaled.ScalarMul(values[fold.First:][:fold.Count], (*fr.Element)(&fold.Weight))
				folded.Add(folded, scaled)
			}
			data := devicetest.Put(b, folded)
			transforms.DifferentiatePart(b, data, part)
			folded = devicetest.Get[fr.Element](b, data, len(folded))
			for _, fold := range part.Folds(true) {
				run := got[fold.First:][:fold.Count]
				scaled.ScalarMul(folded, (*fr.Element)(&fold.Weight))
				run.Add(run, scaled)
			}
		}
		require.True(t, slices.Equal(want, got), c)
	}
}

// derivativeCase returns the values of some P, and those of n x P'(x).
func derivativeCase(logSize int) (values, want []fr.Element) {
	n := 1 << logSize
	values, want = devicetest.Scalars(3, n), make([]fr.Element, n)
	copy(values[n/2:], devicetest.EdgeScalars())
	for j := range want {
		want[j].SetUint64(uint64(j*n)).Mul(&want[j], &values[j])
	}
	domain := fft.NewDomain(uint64(n))
	for _, polynomial := range [][]fr.Element{values, want} {
		domain.FFT(polynomial, fft.DIF)
		utils.BitReverse(polynomial)
	}
	return values, want
}

func checkDifferentiation(t *testing.T, b *devicetest.Bench, transforms device.Transforms, logSize int) {
	values, want := derivativeCase(logSize)
	data := devicetest.Put(b, values)
	transforms.Differentiate(b, data, logSize)
	require.True(t, slices.Equal(want, devicetest.Get[fr.Element](b, data, len(want))), logSize)
}

// plainTransform is Transforms' Forward or Inverse by gnark-crypto, but for the factor n.
func plainTransform(curve device.Curve, values []device.Scalar, logSize int, inverse, coset bool) {
	shift := curve.RootOfUnity(logSize + 1)
	if !coset {
		shift = curve.One()
	}
	switch n := uint64(len(values)); {
	case curve == device.BN254 && inverse:
		bn254fft.NewDomain(n, bn254fft.WithShift(shift)).FFTInverse(devicetest.As[bn254fr.Element](values), bn254fft.DIT, bn254fft.OnCoset())
	case curve == device.BN254:
		bn254fft.NewDomain(n, bn254fft.WithShift(shift)).FFT(devicetest.As[bn254fr.Element](values), bn254fft.DIF, bn254fft.OnCoset())
	case inverse:
		fft.NewDomain(n, fft.WithShift(shift)).FFTInverse(devicetest.As[fr.Element](values), fft.DIT, fft.OnCoset())
	default:
		fft.NewDomain(n, fft.WithShift(shift)).FFT(devicetest.As[fr.Element](values), fft.DIF, fft.OnCoset())
	}
}

// multiply sets each value to its product with a factor.
func multiply(curve device.Curve, values, factors []device.Scalar) {
	if curve == device.BN254 {
		v := bn254fr.Vector(devicetest.As[bn254fr.Element](values))
		v.Mul(v, devicetest.As[bn254fr.Element](factors))
		return
	}
	v := fr.Vector(devicetest.As[fr.Element](values))
	v.Mul(v, devicetest.As[fr.Element](factors))
}

func checkTransforms(t *testing.T, b *devicetest.Bench, curve device.Curve, transforms device.Transforms, logSize int, coset bool) {
	n := 1 << logSize
	want, factors := devicetest.ScalarsOf(curve, 1, n), devicetest.ScalarsOf(curve, 2, n)
	copy(want[n/2:], devicetest.EdgeScalarsOf(curve))
	data := devicetest.Put(b, want)
	transforms.Forward(b, data, logSize, coset)
	plainTransform(curve, want, logSize, false, coset)
	require.True(t, slices.Equal(want, devicetest.Get[device.Scalar](b, data, n)), "forward")

	var factorsOnCard device.Ptr
	if coset {
		factorsOnCard = devicetest.Put(b, factors)
		multiply(curve, want, factors)
	}
	transforms.Inverse(b, data, logSize, coset, factorsOnCard)
	plainTransform(curve, want, logSize, true, coset)
	multiply(curve, want, slices.Repeat([]device.Scalar{devicetest.Multiple(curve, int64(n), curve.One())}, n))
	require.True(t, slices.Equal(want, devicetest.Get[device.Scalar](b, data, n)), "inverse")
}

func TestBN254HasNoDifferentiationAndNoTensorPasses(t *testing.T) {
	b := devicetest.NewBench(t)
	tabulate(b, device.BN254, 4).Differentiate(b, b.Alloc(device.ScalarBytes<<4), 4)
	require.ErrorContains(t, b.Sync(), "differentiate")
	require.IsType(t, twiddles{}, tabulate(b, device.BN254, minTensorLogSize))
	require.NoError(t, b.Sync())
}

func tabulate(b *devicetest.Bench, curve device.Curve, logSize int) device.Transforms {
	p := &planner{card: b.Card}
	return p.Tabulate(b, curve, b.Alloc(p.TableBytes(curve, logSize)), logSize)
}

func tabulateWords(b *devicetest.Bench, logSize int) twiddles {
	return fillTwiddles(b, device.BLS12381, b.Alloc(twiddleBytes(logSize)), logSize)
}
