// Package insecure makes Groth16 keys for benchmarks, several times faster than gnark's Setup.
// Their proofs verify and take as long as with real keys, but the trapdoor is in this source, so
// anyone can forge them. γ, δ and the commitments' σ are 1.
package insecure

import (
	"fmt"
	"runtime"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	blsfft "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	blspedersen "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/pedersen"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	bn254fft "github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	bn254pedersen "github.com/consensys/gnark-crypto/ecc/bn254/fr/pedersen"
	"github.com/consensys/gnark/backend/groth16"
	blsgroth16 "github.com/consensys/gnark/backend/groth16/bls12-381"
	bn254groth16 "github.com/consensys/gnark/backend/groth16/bn254"
	"github.com/consensys/gnark/constraint"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	bn254cs "github.com/consensys/gnark/constraint/bn254"

	"github.com/kilnzk/kiln/msm"
)

// Setup stands for groth16.Setup on BN254 and BLS12-381.
func Setup(ccs constraint.ConstraintSystem) (groth16.ProvingKey, groth16.VerifyingKey, error) {
	switch ccs := ccs.(type) {
	case *bn254cs.R1CS:
		return setupBN254(ccs)
	case *blscs.R1CS:
		return setupBLS(ccs)
	}
	return nil, nil, fmt.Errorf("no insecure setup for a %T", ccs)
}

func setupBN254(ccs *bn254cs.R1CS) (groth16.ProvingKey, groth16.VerifyingKey, error) {
	pk, vk := &bn254groth16.ProvingKey{Domain: *bn254fft.NewDomain(uint64(ccs.NbConstraints))}, new(bn254groth16.VerifyingKey)
	s := newLogarithms(&ccs.System, ccs.Coefficients, pk.Domain.Generator, pk.Domain.Cardinality, bn254fr.BatchInvert)
	_, _, g1, g2 := bn254.Generators()
	inG1, inG2 := onAllCores(msm.MultipliersBN254())

	pk.G1.Alpha, pk.G1.Beta, pk.G1.Delta = inG1(s.alphaBeta)[0], inG1(s.alphaBeta)[1], g1
	pk.G1.A, pk.G1.B, pk.G1.Z, pk.G1.K = inG1(s.a), inG1(s.b), inG1(s.z), inG1(s.private)
	pk.G2.Beta, pk.G2.Delta, pk.G2.B = inG2(s.alphaBeta)[1], g2, inG2(s.b)
	pk.InfinityA, pk.NbInfinityA = s.zeroA, uint64(len(s.zeroA)-len(s.a))
	pk.InfinityB, pk.NbInfinityB = s.zeroB, uint64(len(s.zeroB)-len(s.b))
	for _, committed := range s.committed {
		basis := inG1(committed)
		pk.CommitmentKeys = append(pk.CommitmentKeys, bn254pedersen.ProvingKey{Basis: basis, BasisExpSigma: basis})
		vk.CommitmentKeys = append(vk.CommitmentKeys, bn254pedersen.VerifyingKey{G: g2, GSigmaNeg: *new(bn254.G2Affine).Neg(&g2)})
	}
	vk.G1.Alpha, vk.G1.Beta, vk.G1.Delta, vk.G1.K = pk.G1.Alpha, pk.G1.Beta, g1, inG1(s.public)
	vk.G2.Beta, vk.G2.Gamma, vk.G2.Delta = pk.G2.Beta, g2, g2
	vk.PublicAndCommitmentCommitted = s.hashed
	return pk, vk, vk.Precompute()
}

func setupBLS(ccs *blscs.R1CS) (groth16.ProvingKey, groth16.VerifyingKey, error) {
	pk, vk := &blsgroth16.ProvingKey{Domain: *blsfft.NewDomain(uint64(ccs.NbConstraints))}, new(blsgroth16.VerifyingKey)
	s := newLogarithms(&ccs.System, ccs.Coefficients, pk.Domain.Generator, pk.Domain.Cardinality, blsfr.BatchInvert)
	_, _, g1, g2 := bls12381.Generators()
	inG1, inG2 := onAllCores(msm.Multipliers())

	pk.G1.Alpha, pk.G1.Beta, pk.G1.Delta = inG1(s.alphaBeta)[0], inG1(s.alphaBeta)[1], g1
	pk.G1.A, pk.G1.B, pk.G1.Z, pk.G1.K = inG1(s.a), inG1(s.b), inG1(s.z), inG1(s.private)
	pk.G2.Beta, pk.G2.Delta, pk.G2.B = inG2(s.alphaBeta)[1], g2, inG2(s.b)
	pk.InfinityA, pk.NbInfinityA = s.zeroA, uint64(len(s.zeroA)-len(s.a))
	pk.InfinityB, pk.NbInfinityB = s.zeroB, uint64(len(s.zeroB)-len(s.b))
	for _, committed := range s.committed {
		basis := inG1(committed)
		pk.CommitmentKeys = append(pk.CommitmentKeys, blspedersen.ProvingKey{Basis: basis, BasisExpSigma: basis})
		vk.CommitmentKeys = append(vk.CommitmentKeys, blspedersen.VerifyingKey{G: g2, GSigmaNeg: *new(bls12381.G2Affine).Neg(&g2)})
	}
	vk.G1.Alpha, vk.G1.Beta, vk.G1.Delta, vk.G1.K = pk.G1.Alpha, pk.G1.Beta, g1, inG1(s.public)
	vk.G2.Beta, vk.G2.Gamma, vk.G2.Delta = pk.G2.Beta, g2, g2
	vk.PublicAndCommitmentCommitted = s.hashed
	return pk, vk, vk.Precompute()
}

func onAllCores[G1, G2, E any](g1 msm.Multiplier[G1, E], g2 msm.Multiplier[G2, E]) (func([]E) []G1, func([]E) []G2) {
	return func(scalars []E) []G1 { return products(g1, scalars) }, func(scalars []E) []G2 { return products(g2, scalars) }
}

func products[A, E any](multiply msm.Multiplier[A, E], scalars []E) []A {
	points, share := make([]A, len(scalars)), len(scalars)/runtime.GOMAXPROCS(0)+1
	var cores sync.WaitGroup
	for first := 0; first < len(scalars); first += share {
		cores.Go(func() { multiply(points[first:], scalars[first:min(first+share, len(scalars))]) })
	}
	cores.Wait()
	return points
}
