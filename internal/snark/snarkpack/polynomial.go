package snarkpack

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A polynomial is X^shift · ∏ⱼ (1 + factors[j]·X^(2ʲ)).
type polynomial struct {
	shift   int
	factors []fr.Element
}

func (f polynomial) at(z fr.Element) (value fr.Element) {
	value.Exp(z, big.NewInt(int64(f.shift)))
	for _, factor := range f.factors {
		value.Add(&value, factor.Mul(&factor, &z).Mul(&factor, &value))
		z.Square(&z)
	}
	return value
}

// quotient returns the coefficients of (f(X) − f(z))/(X − z), the lowest first.
func (f polynomial) quotient(z fr.Element) []fr.Element {
	all := make([]fr.Element, f.shift+1<<len(f.factors))
	product := all[f.shift:]
	product[0].SetOne()
	for j := range f.factors {
		for i := range 1 << j {
			product[1<<j+i].Mul(&product[i], &f.factors[j])
		}
	}
	var carry fr.Element
	for i := len(all) - 2; i > 0; i-- {
		all[i].Add(&all[i], carry.Mul(&all[i+1], &z))
	}
	return all[1:]
}
