package statement

import (
	"context"
	"crypto/sha256"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Batch is the sectors of one aggregate, in the order of their proofs.
type Batch struct {
	Proof   fil.Registered
	Miner   uint64
	Seals   []Seal
	Numbers []uint64 // of the sectors
	Tickets [][32]byte
}

// SealAs returns what a sector's statement would be under another seal proof type.
func (b *Batch) SealAs(sector int, proof fil.Registered) *Seal {
	seal := b.Seals[sector]
	seal.Proof, seal.ReplicaID = proof, ReplicaID(proof, b.Miner, b.Numbers[sector], b.Tickets[sector], seal.CommD)
	return &seal
}

// Proofs returns the number of Groth16 proofs that the sectors have in all.
func (b *Batch) Proofs() int { return len(b.Seals) * b.Proof.Partitions(1) }

// Inputs returns the public inputs of each sector's partitions.
func (b *Batch) Inputs(ctx context.Context) ([][]fr.Element, error) {
	all := make([][]fr.Element, b.Proofs())
	return all, parallel.Chunks(ctx, len(b.Seals), 1, func(i, _ int) error {
		copy(all[i*b.Proof.Partitions(1):], b.Seals[i].Inputs())
		return nil
	})
}

// Binding returns the digest by which an aggregate's challenges depend on its sectors.
// It covers each one's seed, if its challenges use that, and its comm_r.
func Binding(seals ...Seal) [32]byte {
	var data []byte
	for _, s := range seals {
		if !s.Proof.NonInteractive() {
			data = append(data, s.Seed[:]...)
		}
		commR := fil.Bytes(s.CommR)
		data = append(data, commR[:]...)
	}
	return sha256.Sum256(data)
}
