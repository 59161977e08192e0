package gnark

import (
	"cmp"
	"hash"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/hash_to_field"
	"github.com/consensys/gnark/backend/groth16"
	typed "github.com/consensys/gnark/backend/groth16/bls12-381"
	"github.com/consensys/gnark/constraint"
	cs "github.com/consensys/gnark/constraint/bls12-381"

	"github.com/kilnzk/kiln/frontend"
)

// A blsCurve is the curve of a system on BLS12-381. It differs from bn254Curve only in its types, whose
// fields Go's generics cannot reach.
type blsCurve struct{ system *cs.R1CS }

func (blsCurve) id() ecc.ID { return bls12381.ID }

func (c blsCurve) coefficients() []byte { return frontend.Bytes(c.system.Coefficients) }

func (blsCurve) viewKeys(provingKey groth16.ProvingKey, verifyingKey groth16.VerifyingKey) (*keyView, error) {
	pk, pkErr := asKey[typed.ProvingKey](provingKey, "proving", bls12381.ID)
	vk, vkErr := asKey[typed.VerifyingKey](verifyingKey, "verifying", bls12381.ID)
	if err := cmp.Or(pkErr, vkErr); err != nil {
		return nil, err
	}
	root, rootErr := fr.Generator(pk.Domain.Cardinality)
	keys := &keyView{
		proving: pk, verifying: vk, verifier: new(*vk),
		curve: bls12381.ID, domain: pk.Domain.Cardinality, usualRoot: rootErr == nil && root == pk.Domain.Generator,
		g1Bytes: bls12381.SizeOfG1AffineUncompressed, g2Bytes: bls12381.SizeOfG2AffineUncompressed,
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

func (blsCurve) trim(provingKey groth16.ProvingKey) {
	pk := provingKey.(*typed.ProvingKey)
	pk.Domain, pk.G1.B = fft.Domain{Cardinality: pk.Domain.Cardinality, Generator: pk.Domain.Generator}, nil
}

func (c blsCurve) withBlueprints(blueprints []constraint.Blueprint) constraint.ConstraintSystem {
	system := *c.system
	system.Blueprints = blueprints
	return &system
}

func (blsCurve) viewVector(vector any) ([]byte, bool) {
	scalars, ok := vector.(fr.Vector)
	return frontend.Bytes(scalars), ok
}

func (blsCurve) viewSolution(solution any) (wires, a, b, c []byte) {
	s := solution.(*cs.R1CSSolution)
	return frontend.Bytes(s.W), frontend.Bytes(s.A), frontend.Bytes(s.B), frontend.Bytes(s.C)
}

func (blsCurve) marshal(point []byte) []byte { return pointOf[bls12381.G1Affine](point).Marshal() }

func (blsCurve) newHash(tag string) hash.Hash { return hash_to_field.New([]byte(tag)) }

func (blsCurve) integer(scalar []byte) *big.Int {
	return frontend.Values[fr.Element](scalar)[0].BigInt(new(big.Int))
}

func (blsCurve) text(x *big.Int) string { return new(fr.Element).SetBigInt(x).String() }

func (blsCurve) setScalar(dst []byte, x *big.Int) { frontend.Values[fr.Element](dst)[0].SetBigInt(x) }

func (blsCurve) assemble(provingKey groth16.ProvingKey, sums, commitments [][]byte, knowledge []byte) (_ groth16.Proof, err error) {
	pk := provingKey.(*typed.ProvingKey)
	proof := &typed.Proof{Commitments: pointsOf[bls12381.G1Affine](commitments), CommitmentPok: *pointOf[bls12381.G1Affine](knowledge)}
	proof.Ar, proof.Bs, proof.Krs, err = frontend.Blind(bls12381.ID, &pk.G1.Alpha, &pk.G2.Beta, &pk.G2.Delta, sums[queryH], sums[queryL], sums[queryA], sums[queryB])
	return proof, err
}
