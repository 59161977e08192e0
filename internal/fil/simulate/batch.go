package simulate

import (
	"context"
	"math/big"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A SealedBatch is the input of an aggregate.
type SealedBatch struct {
	Info   proof.AggregateSealVerifyProofAndInfos
	Proofs [][]byte // of each sector
	// Key is what the proofs hold under. It has the development trapdoor and the circuit's
	// number of inputs, but belongs to no proving key.
	Key *snark.VerifyingKey
}

// Batch returns spec.Sectors sealed sectors, numbered from spec.SectorNumber up. Their
// proofs come from the trapdoor and not from a witness, in a third of a millisecond each.
func Batch(ctx context.Context, spec Spec) (*SealedBatch, error) {
	b := &SealedBatch{Proofs: make([][]byte, spec.Sectors), Info: proof.AggregateSealVerifyProofAndInfos{
		Miner: abi.ActorID(spec.MinerID), SealProof: abi.RegisteredSealProof(spec.Proof.Number),
		AggregateProof: abi.RegisteredAggregationProof_SnarkPackV2,
	}}
	for i := range uint64(spec.Sectors) {
		values := spec.source(spec.SectorNumber + i)
		ticket, seed := fil.Bytes(values.sub("ticket").at(0, 0)), fil.Bytes(values.sub("seed").at(0, 0))
		b.Info.Infos = append(b.Info.Infos, proof.AggregateSealVerifyInfo{
			Number: abi.SectorNumber(spec.SectorNumber + i), Randomness: ticket[:], InteractiveRandomness: seed[:],
			SealedCID: fil.Sealed().CID(values.sub("comm_r").at(0, 0)), UnsealedCID: fil.Unsealed().CID(values.sub("comm_d").at(0, 0)),
		})
	}
	batch, err := task.ParseBatch(b.Info)
	if err != nil {
		return nil, err
	}
	f := forger{Trapdoor: snark.DevelopmentTrapdoor(), ic: make(fr.Vector, spec.Proof.Inputs())}
	for k := range f.ic {
		f.ic[k] = source{}.sub("verifying key").at(k, 0)
	}
	if b.Key, err = snark.NewVerifyingKey(&f.Trapdoor, f.ic); err != nil {
		return nil, err
	}
	return b, parallel.Chunks(ctx, spec.Sectors, 1, func(i, _ int) error {
		values := spec.source(batch.Numbers[i])
		for k, inputs := range batch.Seals[i].Inputs() {
			b.Proofs[i] = append(b.Proofs[i], f.prove(inputs, values.sub("A").at(k, 0), values.sub("B").at(k, 0))...)
		}
		return nil
	})
}

// A forger knows the logarithm of every point of a verifying key.
type forger struct {
	snark.Trapdoor
	ic fr.Vector // for each input, ONE first
}

// prove returns the proof with the logarithms a, b and c = (ab − αβ − γ·Σ inputₖ·icₖ)/δ.
func (f *forger) prove(inputs fr.Vector, a, b fr.Element) []byte {
	var c, alphaBeta fr.Element
	x := inputs.InnerProduct(f.ic[1:])
	x.Add(&x, &f.ic[0]).Mul(&x, &f.Gamma)
	c.Mul(&a, &b).Sub(&c, alphaBeta.Mul(&f.Alpha, &f.Beta)).Sub(&c, &x).Div(&c, &f.Delta)
	pointA := new(bls12381.G1Affine).ScalarMultiplicationBase(a.BigInt(new(big.Int))).Bytes()
	pointB := new(bls12381.G2Affine).ScalarMultiplicationBase(b.BigInt(new(big.Int))).Bytes()
	pointC := new(bls12381.G1Affine).ScalarMultiplicationBase(c.BigInt(new(big.Int))).Bytes()
	return slices.Concat(pointA[:], pointB[:], pointC[:])
}
