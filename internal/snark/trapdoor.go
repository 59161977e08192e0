package snark

import (
	"crypto/sha256"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A Trapdoor is the secret of a setup. Whoever knows it can prove anything.
type Trapdoor struct {
	Alpha, Beta, Gamma, Delta, Tau fr.Element
}

// DevelopmentTrapdoor returns the public trapdoor of every development key.
// Changing it would make existing keys pass for secure ones.
func DevelopmentTrapdoor() Trapdoor {
	derive := DevelopmentSecret
	return Trapdoor{derive("alpha"), derive("beta"), derive("gamma"), derive("delta"), derive("tau")}
}

// DevelopmentSecret returns the public value that development keys use for a secret.
func DevelopmentSecret(name string) (x fr.Element) {
	sum := sha256.Sum256([]byte("kiln insecure development key: " + name))
	return *x.SetBytes(sum[:])
}

func integer(x *fr.Element) *big.Int { return x.BigInt(new(big.Int)) }
