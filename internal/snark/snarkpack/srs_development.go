package snarkpack

import (
	"bytes"
	"context"
	"errors"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
)

// Development returns the insecure SRS whose secrets are public. Its points are computed
// when they are first needed.
func Development() (*SRS, error) {
	return newSRS("the development SRS", MaxProofs, developmentSecrets())
}

// DevelopmentFile returns the file of the development SRS for up to n proofs.
func DevelopmentFile(ctx context.Context, n int) ([]byte, error) {
	var all points
	count := 2 * Padded(n)
	if err := all.extend(ctx, developmentSecrets(), count, count); err != nil {
		return nil, err
	}
	var file bytes.Buffer
	encoder := bls12381.NewEncoder(&file) // its form of a slice is the file's
	err := errors.Join(encoder.Encode(all.g[0]), encoder.Encode(all.g[1]), encoder.Encode(all.h[0]), encoder.Encode(all.h[1]))
	return file.Bytes(), err
}

// secrets is the source that computes its points.
type secrets [2]fr.Element

func developmentSecrets() secrets {
	return secrets{snark.DevelopmentSecret("srs alpha"), snark.DevelopmentSecret("srs beta")}
}

func (s secrets) powers(secret, first, n int) []fr.Element {
	all := fr.Vector(powers(s[secret], n))
	all.ScalarMul(all, new(polynomial{shift: first}.at(s[secret])))
	return all
}

func (s secrets) readG1(secret, first int, dst []g1) error {
	_, _, g, _ := bls12381.Generators()
	copy(dst, bls12381.BatchScalarMultiplicationG1(&g, s.powers(secret, first, len(dst))))
	return nil
}

func (s secrets) readG2(secret, first int, dst []g2) error {
	_, _, _, h := bls12381.Generators()
	copy(dst, bls12381.BatchScalarMultiplicationG2(&h, s.powers(secret, first, len(dst))))
	return nil
}
