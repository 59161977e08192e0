//go:build !purego

package poseidon

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/sys/cpu"
)

var hasADX = cpu.X86.HasADX && cpu.X86.HasBMI2

// dot sets z to the inner product of x, which has 1 to maxRegisters elements, and the
// start of y. z may be one of them.
func dot(z *fr.Element, x, y []fr.Element) {
	if !hasADX {
		dotGeneric(z, x, y)
		return
	}
	dotADX(z, &x[0], &y[:len(x)][0], len(x))
}

// mulAdd sets z to x·y + addend. Its arguments may alias.
func mulAdd(z, x, y, addend *fr.Element) {
	if !hasADX {
		mulAddGeneric(z, x, y, addend)
		return
	}
	mulAddADX(z, x, y, addend)
}

//go:noescape
func dotADX(z, x, y *fr.Element, n int)

//go:noescape
func mulAddADX(z, x, y, addend *fr.Element)
