package snark

import (
	"crypto/rand"
	"math/big"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// Sums has the multi-scalar product of each of a key's queries, as an affine point lies in memory.
// Those of a .params file are indexed by Section.
type Sums = [][]byte

type groupElement[A any] interface {
	*A
	Add(a, b *A) *A
	ScalarMultiplication(a *A, s *big.Int) *A
}

// Terms are a key's points and a device's sums, from which a proof is made on any curve.
type Terms[G1, G2 any, P1 groupElement[G1], P2 groupElement[G2]] struct {
	Alpha, H, L, A G1
	Beta, Delta, B G2
}

// blind returns the proof with r = 0, which needs no sum of B in G1:
//
//	A = α + ΣA
//	B = β + ΣB + sδ
//	C = ΣH + ΣL + sA
func (t *Terms[G1, G2, P1, P2]) blind(s *big.Int) (a G1, b G2, c G1) {
	P1(&a).Add(&t.Alpha, &t.A)
	P2(&b).Add(P2(&b).Add(P2(&b).ScalarMultiplication(&t.Delta, s), &t.Beta), &t.B)
	P1(&c).Add(P1(&c).Add(P1(&c).ScalarMultiplication(&a, s), &t.H), &t.L)
	return a, b, c
}

// BlindAtRandom returns a zero-knowledge proof in groups of the given order. It takes the proof
// with r = 0 for a uniform s, and returns (A/u, uB, C) for a uniform u other than zero. B is then
// uniform whatever u is, and A/u is uniform and independent of it, unless A is the identity, which
// verifiers refuse. The pairing equation leaves one C for them. So proofs are distributed as with a
// uniform r and s.
func (t *Terms[G1, G2, P1, P2]) BlindAtRandom(order *big.Int) (a G1, b G2, c G1, err error) {
	s, err := rand.Int(rand.Reader, order)
	u := new(big.Int)
	for err == nil && u.Sign() == 0 {
		u, err = rand.Int(rand.Reader, order)
	}
	if err != nil {
		return a, b, c, err
	}
	a, b, c = t.blind(s)
	P2(&b).ScalarMultiplication(&b, u)
	P1(&a).ScalarMultiplication(&a, u.ModInverse(u, order))
	return a, b, c, nil
}

type blsTerms = Terms[bls12381.G1Affine, bls12381.G2Affine, *bls12381.G1Affine, *bls12381.G2Affine]

func g1Sum(sum []byte) bls12381.G1Affine { return device.Values[bls12381.G1Affine](sum)[0] }

func (vk *VerifyingKey) terms(sums Sums) *blsTerms {
	return &blsTerms{
		Alpha: vk.alpha1, Beta: vk.beta2, Delta: vk.delta2,
		H: g1Sum(sums[H]), L: g1Sum(sums[L]), A: g1Sum(sums[A]), B: device.Values[bls12381.G2Affine](sums[B2])[0],
	}
}

// AssembleRandom makes a zero-knowledge proof, without the sum of B1.
func (vk *VerifyingKey) AssembleRandom(sums Sums) (Proof, error) {
	a, b, c, err := vk.terms(sums).BlindAtRandom(fr.Modulus())
	return encodeProof(a, b, c), err
}

// Blinding is a proof's r and s.
type Blinding struct{ R, S fr.Element }

// RandomBlinding draws r and s from crypto/rand.
func RandomBlinding() (b Blinding, err error) {
	if _, err = b.R.SetRandom(); err == nil {
		_, err = b.S.SetRandom()
	}
	return b, err
}

// Assemble makes the proof with a given r and s. Beside that for r = 0, A gains rδ, and C gains
// r(β + ΣB) in G1.
func (vk *VerifyingKey) Assemble(sums Sums, blinding Blinding) Proof {
	t, r, b1 := vk.terms(sums), integer(&blinding.R), g1Sum(sums[B1])
	t.A.Add(&t.A, new(bls12381.G1Affine).ScalarMultiplication(&vk.delta1, r))
	t.L.Add(&t.L, b1.ScalarMultiplication(b1.Add(&b1, &vk.beta1), r))
	return encodeProof(t.blind(integer(&blinding.S)))
}

func encodeProof(a bls12381.G1Affine, b bls12381.G2Affine, c bls12381.G1Affine) Proof {
	encodedA, encodedB, encodedC := a.Bytes(), b.Bytes(), c.Bytes()
	return Proof(slices.Concat(encodedA[:], encodedB[:], encodedC[:]))
}
