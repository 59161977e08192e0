package poseidon

import "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

// dotGeneric is the portable form of dot.
func dotGeneric(z *fr.Element, x, y []fr.Element) {
	var sum fr.Element
	for i := range x {
		mulAddGeneric(&sum, &x[i], &y[i], &sum)
	}
	*z = sum
}

// mulAddGeneric is the portable form of mulAdd.
func mulAddGeneric(z, x, y, addend *fr.Element) {
	var product fr.Element
	z.Add(product.Mul(x, y), addend)
}
