package testcircuit

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// Derive follows the definition of snark.Derived, on the logarithms of a key's H and L.
func Derive(sys *r1cs.System, h, l []fr.Element) (derivedH, derivedL []fr.Element) {
	domain := fft.NewDomain(1 << sys.LogDomain())
	n, overN := fr.NewElement(domain.Cardinality), domain.CardinalityInv
	// inverse returns Σ_j w^(-ij) factor(j) x[j] / n for each i.
	inverse := func(x []fr.Element, factor func(j int) fr.Element) []fr.Element {
		values := make([]fr.Element, domain.Cardinality)
		for j := range x {
			f := factor(j)
			values[j].Mul(&x[j], &f)
		}
		domain.FFTInverse(values, fft.DIF)
		utils.BitReverse(values)
		return values
	}
	jTimes := func(scale *fr.Element) func(int) fr.Element {
		return func(j int) fr.Element {
			x := fr.NewElement(uint64(j))
			return *x.Mul(&x, scale)
		}
	}
	derivedH = inverse(h, func(int) fr.Element { return n })

	kept, shifted := make([]fr.Element, len(derivedH)), sys.ShiftedRows()
	for row := range kept {
		if shifted.Get(row) {
			kept[row] = derivedH[row]
		}
	}
	domain.FFT(kept, fft.DIF)
	utils.BitReverse(kept)

	derivedL = slices.Concat(make([]fr.Element, sys.Inputs), l)
	addColumns(derivedL, sys, r1cs.B, inverse(kept, jTimes(new(fr.Element).Square(&overN))))
	addColumns(derivedL, sys, r1cs.C, inverse(h, jTimes(new(fr.Element).Neg(&overN))))
	return derivedH, derivedL
}

// addColumns adds to each variable's sum its column of a matrix times the rows' factors.
func addColumns(sums []fr.Element, sys *r1cs.System, matrix int, factors []fr.Element) {
	for i := range sys.Instances {
		in := &sys.Instances[i]
		for row := range sys.Blocks[in.Block].Rows {
			for _, term := range sys.Blocks[in.Block].Matrices[matrix].Row(row) {
				v := sys.Variable(in, term.Ref)
				sum := &sums[v.Index()]
				if !v.IsInput() {
					sum = &sums[sys.Inputs+v.Index()]
				}
				sum.Add(sum, new(fr.Element).Mul(&sys.Coefficients[term.Coefficient], &factors[in.FirstRow+row]))
			}
		}
	}
}
