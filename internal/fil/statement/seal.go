// Package statement derives what a proof must show from what the chain knows: the
// challenges, and from them each partition's public inputs. It never looks at a
// vanilla proof. Inputs leave out the constant one.
package statement

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/crypto/chacha20"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// A Seal says that a replica was sealed from the data under CommD.
type Seal struct {
	Proof                   fil.Registered
	ReplicaID, CommD, CommR fr.Element
	Seed                    [32]byte
}

// ReplicaID returns the id that ties a replica to its miner, sector and data.
func ReplicaID(proof fil.Registered, miner, sector uint64, ticket [32]byte, commD fr.Element) fr.Element {
	var prover [32]byte
	binary.PutUvarint(prover[:], miner)
	data, id := fil.Bytes(commD), porepID(proof)
	return vanilla.SHA254(slices.Concat(prover[:], binary.BigEndian.AppendUint64(nil, sector), ticket[:], data[:], id[:]))
}

// CheckCommitments refuses the values that the chain's verifier refuses.
func (s *Seal) CheckCommitments() error {
	if s.CommD.IsZero() || s.CommR.IsZero() {
		return errors.New("comm_d or comm_r is all zeros")
	}
	return nil
}

// Challenges returns the nodes that a partition must open.
func (s *Seal) Challenges(partition int) []uint64 {
	replica, commR := fil.Bytes(s.ReplicaID), fil.Bytes(s.CommR)
	nodes := make([]uint64, s.Proof.Size.PoRep().Challenges)
	for i := range nodes {
		index := partition*len(nodes) + i
		counter := binary.LittleEndian.AppendUint32(nil, uint32(index))
		var random [32]byte
		switch {
		case s.Proof.Synthetic():
			random = s.syntheticRandom(index)
		case s.Proof.NonInteractive():
			random = sha256.Sum256(slices.Concat([]byte("filecoin.io|PoRep|1|NonInteractive|1"), replica[:], commR[:], counter))
		default:
			random = sha256.Sum256(slices.Concat(replica[:], s.Seed[:], counter))
		}
		// Node 0 has no parents, so it is never challenged.
		nodes[i] = 1 + remainder(&random, s.Proof.Size.Nodes()-1)
	}
	return nodes
}

// syntheticRandom lets the seed choose one of the candidates that comm_r fixed.
func (s *Seal) syntheticRandom(index int) (random [32]byte) {
	const maxCandidates = 1 << 18
	var choice [4]byte
	s.readStream(choice[:], "filecoin.io|PoRep|1|Synthetic|1|Selection", s.Seed, index)
	candidate := uint64(binary.LittleEndian.Uint32(choice[:])) % min(s.Proof.Size.Nodes(), maxCandidates)
	s.readStream(random[:], "filecoin.io|PoRep|1|Synthetic|1|Generation", fil.Bytes(s.CommR), int(candidate))
	return random
}

// readStream fills dst, whose length divides 64, with the index-th run of that
// length in a ChaCha20 stream keyed by the tag, the replica id and salt.
func (s *Seal) readStream(dst []byte, tag string, salt [32]byte, index int) {
	// Neither constructor fails, since the lengths are fixed and valid.
	mac, _ := blake2b.New256([]byte(tag))
	replica := fil.Bytes(s.ReplicaID)
	mac.Write(slices.Concat(replica[:], salt[:]))
	stream, _ := chacha20.NewUnauthenticatedCipher(mac.Sum(nil), []byte("synth-porep\x00"))

	var block [64]byte
	offset := index * len(dst)
	stream.SetCounter(uint32(offset / len(block)))
	stream.XORKeyStream(block[:], block[:])
	copy(dst, block[offset%len(block):])
}

// remainder divides a little-endian number.
func remainder(number *[32]byte, divisor uint64) (rem uint64) {
	for i := len(number) - 8; i >= 0; i -= 8 {
		_, rem = bits.Div64(rem, binary.LittleEndian.Uint64(number[i:]), divisor)
	}
	return rem
}

// Inputs returns the public inputs of each partition.
func (s *Seal) Inputs() [][]fr.Element {
	graph := NewGraph(s.Proof)
	all := make([][]fr.Element, s.Proof.Partitions(1))
	for k := range all {
		inputs := append(make([]fr.Element, 0, s.Proof.Inputs()-1), s.ReplicaID, s.CommD, s.CommR)
		for _, node := range s.Challenges(k) {
			parents := graph.Parents(node)
			inputs = appendNumbers(inputs, node) // in tree D
			inputs = appendNumbers(inputs, parents[:]...)
			inputs = appendNumbers(inputs, node, node, node) // in the labels, tree R and tree C
		}
		all[k] = inputs
	}
	return all
}

func appendNumbers(inputs []fr.Element, numbers ...uint64) []fr.Element {
	for _, n := range numbers {
		inputs = append(inputs, fr.NewElement(n))
	}
	return inputs
}
