package testcircuit

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// Derive follows the definition of backend.Derived, on the logarithms of a key's H and L.
func Derive(sys *r1cs.System, h, l []fr.Element) (derivedH, derivedL []fr.Element) {
	n := fr.NewElement(1 << sys.LogDomain())
	// The inverse transform divides by n.
	inverse := func(factor func(j int) fr.Element) []fr.Element {
		values := make([]fr.Element, len(h)+1)
		for j := range h {
			f := factor(j)
			values[j].Mul(&h[j], &f)
		}
		fft.NewDomain(uint64(len(values))).FFTInverse(values, fft.DIF)
		utils.BitReverse(values)
		return values
	}
	derivedH = inverse(func(int) fr.Element { return n })
	rows := inverse(func(j int) fr.Element {
		x := fr.NewElement(uint64(j))
		return *x.Div(&x, &n)
	})

	derivedL = slices.Concat(make([]fr.Element, sys.Inputs), l)
	for i := range sys.Instances {
		in := &sys.Instances[i]
		for row := range sys.Blocks[in.Block].Rows {
			for _, term := range sys.Blocks[in.Block].Matrices[r1cs.C].Row(row) {
				v := sys.Variable(in, term.Ref)
				sum := &derivedL[v.Index()]
				if !v.IsInput() {
					sum = &derivedL[sys.Inputs+v.Index()]
				}
				sum.Sub(sum, new(fr.Element).Mul(&sys.Coefficients[term.Coefficient], &rows[in.FirstRow+row]))
			}
		}
	}
	return derivedH, derivedL
}
