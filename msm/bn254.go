package msm

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// G1BN254 is [G1] on BN254.
func G1BN254(ctx context.Context, points []bn254.G1Affine, scalars []fr.Element, opts Options) (bn254.G1Jac, error) {
	sum, err := compute(ctx, device.BN254G1, points, scalars, opts, func(sum *device.Sum) error {
		_, err := sum.BN254G1.MultiExp(points, scalars, ecc.MultiExpConfig{})
		return err
	})
	return sum.BN254G1, err
}

// G2BN254 is [G2] on BN254.
func G2BN254(ctx context.Context, points []bn254.G2Affine, scalars []fr.Element, opts Options) (bn254.G2Jac, error) {
	sum, err := compute(ctx, device.BN254G2, points, scalars, opts, func(sum *device.Sum) error {
		_, err := sum.BN254G2.MultiExp(points, scalars, ecc.MultiExpConfig{})
		return err
	})
	return sum.BN254G2, err
}

// A ResidentBN254 is a [Resident] on BN254.
type ResidentBN254[Affine, Jacobian any] struct {
	resident[Affine, Jacobian, fr.Element]
}

// NewG1BN254 is [Card.NewG1] on BN254.
func (c *Card) NewG1BN254(n int) (*ResidentBN254[bn254.G1Affine, bn254.G1Jac], error) {
	r := new(ResidentBN254[bn254.G1Affine, bn254.G1Jac])
	return unlessFailed(r, r.open(c, device.BN254G1, n, func(sum *device.Sum) bn254.G1Jac { return sum.BN254G1 }))
}

// NewG2BN254 is [Card.NewG2] on BN254.
func (c *Card) NewG2BN254(n int) (*ResidentBN254[bn254.G2Affine, bn254.G2Jac], error) {
	r := new(ResidentBN254[bn254.G2Affine, bn254.G2Jac])
	return unlessFailed(r, r.open(c, device.BN254G2, n, func(sum *device.Sum) bn254.G2Jac { return sum.BN254G2 }))
}
