// Package msm computes multi-scalar multiplications on BLS12-381 and BN254, on the CPU or on
// an NVIDIA card. It does not run in constant time.
//
// [G1] and [G2] copy their inputs to the card in each call. A [Resident] keeps them there,
// for points that many MSMs share. The prover runs the same planner and kernels.
//
// Those names are for BLS12-381. BN254 has the same ones with a suffix, such as [G1BN254].
package msm

import (
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
)

// Options say where an MSM runs. The zero value uses every core of the CPU.
type Options struct {
	// Device is the card to use. Its memory is taken for the call alone, and points
	// that do not fit are streamed. A card takes up to 2^28 points.
	Device *cuda.Device
}

// G1 returns the sum of scalars[i] times points[i]. The points must be in the
// prime-order subgroup, which is not checked; the identity is allowed.
//
// A card notices the end of ctx between batches, and the CPU only at the start.
func G1(ctx context.Context, points []bls12381.G1Affine, scalars []fr.Element, opts Options) (bls12381.G1Jac, error) {
	sum, err := compute(ctx, device.G1, points, scalars, opts, func(sum *device.Sum) error {
		_, err := sum.G1.MultiExp(points, scalars, ecc.MultiExpConfig{})
		return err
	})
	return sum.G1, err
}

// G2 is [G1] for the second group.
func G2(ctx context.Context, points []bls12381.G2Affine, scalars []fr.Element, opts Options) (bls12381.G2Jac, error) {
	sum, err := compute(ctx, device.G2, points, scalars, opts, func(sum *device.Sum) error {
		_, err := sum.G2.MultiExp(points, scalars, ecc.MultiExpConfig{})
		return err
	})
	return sum.G2, err
}

func compute[P, S any](ctx context.Context, group device.Group, points []P, scalars []S, opts Options, onCPU func(*device.Sum) error) (sum device.Sum, err error) {
	switch {
	case len(points) != len(scalars):
		err = fmt.Errorf("%d points but %d scalars", len(points), len(scalars))
	case ctx.Err() != nil || len(points) == 0:
		err = ctx.Err()
	case opts.Device == nil:
		err = onCPU(&sum)
	case len(points) > 1<<device.MaxLogSize:
		err = fmt.Errorf("%d points are more than a card's 2^%d; add up the MSMs of parts", len(points), device.MaxLogSize)
	default:
		sum, err = On(opts.Device, 0).planner.once(ctx, group, device.Bytes(points), device.Bytes(scalars))
	}
	if err != nil {
		return device.Sum{}, fmt.Errorf("msm: %w", err)
	}
	return sum, nil
}
