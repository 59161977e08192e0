package frontend

import (
	"context"
	"fmt"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/multiexp"
	"github.com/kilnzk/kiln/internal/snark"
)

// Affine is a pointer to one of gnark-crypto's G1Affine or G2Affine.
type Affine[A any] interface {
	*A
	Add(a, b *A) *A
	ScalarMultiplication(a *A, s *big.Int) *A
}

// Blind returns the A, B and C of a zero-knowledge Groth16 proof, from the key's α, β and δ and the
// sums of its queries H, L, A, and B in G2. It needs no B in G1. Its randomness is crypto/rand's.
func Blind[G1, G2 any, P1 Affine[G1], P2 Affine[G2]](curve ecc.ID, alpha P1, beta, delta P2, h, l, a, b []byte) (G1, G2, G1, error) {
	terms := snark.Terms[G1, G2, P1, P2]{
		Alpha: *alpha, Beta: *beta, Delta: *delta, H: Values[G1](h)[0], L: Values[G1](l)[0], A: Values[G1](a)[0], B: Values[G2](b)[0],
	}
	return terms.BlindAtRandom(curve.ScalarField())
}

// MultiExp returns the sum of points of G1 times their scalars, for a front end that needs one in the
// middle of an Assign. It runs on about the given number of CPU threads, or for zero on all.
//
// With an Assign's context and one of its key's Bases, a card that has room for them makes the sum,
// without waiting for the proof that it is computing. The scalars of the last sum over each basis must
// then stay unchanged for as long as the witness's buffer does. They are uploaded fastest if they lie in
// that buffer.
func MultiExp(ctx context.Context, curve ecc.ID, points, scalars []byte, threads int) ([]byte, error) {
	group, count := device.CurveOf(curve).G1(), len(scalars)/device.ScalarBytes
	if group.Curve().ID() != curve || len(points) != count*group.AffineBytes() {
		return nil, fmt.Errorf("%d points of %v for %d scalars; kiln sums equally many, on BLS12-381 or BN254", len(points)/group.AffineBytes(), curve, count)
	}
	if sum := multiexp.OnCard(ctx, points, scalars); sum != nil {
		return sum, nil
	}
	var sum device.Sum
	for first := 0; first < count; first += multiexp.BatchPoints {
		batch := scalars[first*device.ScalarBytes : min(first+multiexp.BatchPoints, count)*device.ScalarBytes]
		if err := multiexp.Add(ctx, group, &sum, points[first*group.AffineBytes():], batch, threads); err != nil {
			return nil, err
		}
	}
	return sum.Affine(group), nil
}
