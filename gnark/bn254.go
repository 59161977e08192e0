package gnark

import (
	"cmp"
	"hash"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr/hash_to_field"
	"github.com/consensys/gnark/backend/groth16"
	typed "github.com/consensys/gnark/backend/groth16/bn254"
	"github.com/consensys/gnark/constraint"
	cs "github.com/consensys/gnark/constraint/bn254"

	"github.com/kilnzk/kiln/frontend"
)

// A bn254Curve is the curve of a system on BN254. It differs from blsCurve only in its types, whose
// fields Go's generics cannot reach.
type bn254Curve struct{ system *cs.R1CS }

func (bn254Curve) id() ecc.ID { return bn254.ID }

func (c bn254Curve) coefficients() []byte { return frontend.Bytes(c.system.Coefficients) }

func (bn254Curve) viewKeys(provingKey groth16.ProvingKey, verifyingKey groth16.VerifyingKey) (*keyView, error) {
	pk, pkErr := asKey[typed.ProvingKey](provingKey, "proving", bn254.ID)
	vk, vkErr := asKey[typed.VerifyingKey](verifyingKey, "verifying", bn254.ID)
	if err := cmp.Or(pkErr, vkErr); err != nil {
		return nil, err
	}
	root, rootErr := fr.Generator(pk.Domain.Cardinality)
	keys := &keyView{
		proving: pk, verifying: vk, verifier: new(*vk),
		curve: bn254.ID, domain: pk.Domain.Cardinality, usualRoot: rootErr == nil && root == pk.Domain.Generator,
		g1Bytes: bn254.SizeOfG1AffineUncompressed, g2Bytes: bn254.SizeOfG2AffineUncompressed,
		a: frontend.Bytes(pk.G1.A), b2: frontend.Bytes(pk.G2.B), z: frontend.Bytes(pk.G1.Z), k: frontend.Bytes(pk.G1.K),
		infinityA: pk.InfinityA, infinityB: pk.InfinityB,
		inputs: len(vk.G1.K), commitmentKeys: len(vk.CommitmentKeys), hashed: vk.PublicAndCommitmentCommitted,
		sameSetup: pk.G1.Alpha == vk.G1.Alpha && pk.G2.Beta == vk.G2.Beta && pk.G2.Delta == vk.G2.Delta,
	}
	for _, key := range pk.CommitmentKeys {
		keys.bases = append(keys.bases, frontend.Bytes(key.Basis))
		keys.knowledge = append(keys.knowledge, frontend.Bytes(key.BasisExpSigma))
	}
	return keys, nil
}

func (bn254Curve) trim(provingKey groth16.ProvingKey) {
	pk := provingKey.(*typed.ProvingKey)
	pk.Domain, pk.G1.B = fft.Domain{Cardinality: pk.Domain.Cardinality, Generator: pk.Domain.Generator}, nil
}

func (c bn254Curve) withBlueprints(blueprints []constraint.Blueprint) constraint.ConstraintSystem {
	system := *c.system
	system.Blueprints = blueprints
	return &system
}

func (bn254Curve) viewVector(vector any) ([]byte, bool) {
	scalars, ok := vector.(fr.Vector)
	return frontend.Bytes(scalars), ok
}

func (bn254Curve) viewSolution(solution any) (wires, a, b, c []byte) {
	s := solution.(*cs.R1CSSolution)
	return frontend.Bytes(s.W), frontend.Bytes(s.A), frontend.Bytes(s.B), frontend.Bytes(s.C)
}

func (bn254Curve) marshal(point []byte) []byte { return pointOf[bn254.G1Affine](point).Marshal() }

func (bn254Curve) newHash(tag string) hash.Hash { return hash_to_field.New([]byte(tag)) }

func (bn254Curve) integer(scalar []byte) *big.Int {
	return frontend.Values[fr.Element](scalar)[0].BigInt(new(big.Int))
}

func (bn254Curve) text(x *big.Int) string { return new(fr.Element).SetBigInt(x).String() }

func (bn254Curve) setScalar(dst []byte, x *big.Int) { frontend.Values[fr.Element](dst)[0].SetBigInt(x) }

func (bn254Curve) assemble(provingKey groth16.ProvingKey, sums, commitments [][]byte, knowledge []byte) (_ groth16.Proof, err error) {
	pk := provingKey.(*typed.ProvingKey)
	proof := &typed.Proof{Commitments: pointsOf[bn254.G1Affine](commitments), CommitmentPok: *pointOf[bn254.G1Affine](knowledge)}
	proof.Ar, proof.Bs, proof.Krs, err = frontend.Blind(bn254.ID, &pk.G1.Alpha, &pk.G2.Beta, &pk.G2.Delta, sums[queryH], sums[queryL], sums[queryA], sums[queryB])
	return proof, err
}
