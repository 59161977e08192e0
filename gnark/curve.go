package gnark

import (
	"crypto/rand"
	"hash"
	"math/big"

	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"

	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
)

// A curve is a constraint system, with the operations for which gnark has separate types on each
// curve. Points and scalars cross it as bytes, in the form of package solved.
type curve interface {
	viewKeys(pk groth16.ProvingKey, vk groth16.VerifyingKey) (*keyView, error)
	// withBlueprints returns a shallow copy of the system that has other blueprints.
	withBlueprints([]constraint.Blueprint) constraint.ConstraintSystem
	// length returns that of a witness's vector, unless it is over another field.
	length(vector any) (n int, ok bool)
	// viewSolution takes what Solve returned.
	viewSolution(solution any) (wires, a, b, c []byte)

	// marshal returns a point of G1 as gnark hashes it.
	marshal(point []byte) []byte
	// newHash returns gnark-crypto's hash to the scalar field.
	newHash(tag string) hash.Hash
	// scale multiplies scalars by a factor.
	scale(scalars []byte, factor device.Scalar)
	assemble(pk groth16.ProvingKey, sums *solved.Sums, commitments [][]byte, random blinding) groth16.Proof
}

// A blinding makes a proof zero-knowledge without the sum of B in G1. It takes the proof (A, B, C)
// for r = 0 and a uniform s, and returns (A/t, tB, C) for a uniform t other than zero.
// snark.VerifyingKey.AssembleRandom shows why that is distributed as gnark's proofs are. A
// commitment is hidden by the random wire that gnark's compiler adds to it.
type blinding struct{ s, t, tInverse *big.Int }

func newBlinding(order *big.Int) (b blinding, err error) {
	one := big.NewInt(1)
	if b.s, err = rand.Int(rand.Reader, order); err != nil {
		return b, err
	}
	if b.t, err = rand.Int(rand.Reader, new(big.Int).Sub(order, one)); err != nil {
		return b, err
	}
	b.t.Add(b.t, one)
	b.tInverse = new(big.Int).ModInverse(b.t, order)
	return b, nil
}

type affine[A any] interface {
	*A
	Add(a, b *A) *A
	ScalarMultiplication(a *A, s *big.Int) *A
}

func pointOf[A any](bytes []byte) *A { return &device.Values[A](bytes)[0] }

func pointsOf[A any](each [][]byte) []A {
	points := make([]A, len(each))
	for i := range each {
		points[i] = *pointOf[A](each[i])
	}
	return points
}

// blind returns A/t, tB and C, where
//
//	A = α + ΣA
//	B = β + ΣB + sδ
//	C = ΣH + ΣL + sA
func blind[G1, G2 any, P1 affine[G1], P2 affine[G2]](alpha P1, beta, delta P2, sums *solved.Sums, random blinding) (a G1, b G2, c G1) {
	P1(&a).Add(alpha, pointOf[G1](sums.A))
	P1(&c).ScalarMultiplication(&a, random.s)
	P1(&c).Add(&c, pointOf[G1](sums.H))
	P1(&c).Add(&c, pointOf[G1](sums.L))
	P1(&a).ScalarMultiplication(&a, random.tInverse)

	P2(&b).ScalarMultiplication(delta, random.s)
	P2(&b).Add(&b, beta)
	P2(&b).Add(&b, pointOf[G2](sums.B2))
	P2(&b).ScalarMultiplication(&b, random.t)
	return a, b, c
}
