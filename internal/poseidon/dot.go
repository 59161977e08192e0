package poseidon

import "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

// dot sets z to the inner product of x and y. z may be one of their elements.
func dot(z *fr.Element, x, y []fr.Element) {
	var sum, product fr.Element
	for i := range x {
		sum.Add(&sum, product.Mul(&x[i], &y[i]))
	}
	*z = sum
}
