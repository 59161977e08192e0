//go:build !amd64 || purego

package poseidon

import "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

func dot(z *fr.Element, x, y []fr.Element) { dotGeneric(z, x, y) }

func mulAdd(z, x, y, addend *fr.Element) { mulAddGeneric(z, x, y, addend) }
