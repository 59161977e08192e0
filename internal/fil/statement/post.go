package statement

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
)

// A PoSt says that replicas are still stored.
type PoSt struct {
	Proof      fil.Registered
	Randomness [32]byte
	// FirstPartition is the index, in the whole proof, of the partition that Sectors
	// starts with.
	FirstPartition uint64
	// Sectors is not empty. A WinningPoSt has one.
	Sectors []Sector
}

// A Sector is a sector as the chain knows it.
type Sector struct {
	Number uint64
	CommR  fr.Element
}

// Randomness checks a PoSt's randomness. Like the reference it clears no bits.
func Randomness(b []byte) ([32]byte, error) {
	if len(b) != fil.NodeBytes {
		return [32]byte{}, fmt.Errorf("the randomness has %d bytes, not 32", len(b))
	}
	if _, err := fil.Element((*[32]byte)(b)); err != nil {
		return [32]byte{}, fmt.Errorf("the randomness: %w: clear the top two bits of its last byte, as the node does", err)
	}
	return [32]byte(b), nil
}

// WinningSector returns the index of the sector that a WinningPoSt must prove, among
// eligible > 0 sectors.
func WinningSector(miner uint64, randomness [32]byte, eligible uint64) uint64 {
	var message [72]byte // the prover id, the randomness, and the challenge's number, which is 0
	binary.PutUvarint(message[:], miner)
	copy(message[32:], randomness[:])
	digest := sha256.Sum256(message[:])
	return binary.LittleEndian.Uint64(digest[:]) % eligible
}

// Position returns the index of Sectors[i] in the whole proof.
func (p *PoSt) Position(i int) uint64 {
	return p.FirstPartition*uint64(p.Proof.PoSt().Sectors) + uint64(i)
}

// Challenges returns the nodes that Sectors[i] must open.
func (p *PoSt) Challenges(i int) []uint64 {
	nodes := make([]uint64, p.Proof.SectorPaths())
	for n := range nodes {
		nodes[n] = p.Challenge(p.Sectors[i].Number, p.Position(i), n)
	}
	return nodes
}

// Challenge returns the node that a sector's nth path must open, at a position of the
// whole proof.
func (p *PoSt) Challenge(sector, position uint64, n int) uint64 {
	index := uint64(n)
	if p.Proof.ChallengesBySlot() {
		index += position * uint64(p.Proof.SectorPaths())
	}
	var message [48]byte
	copy(message[:], p.Randomness[:])
	binary.LittleEndian.PutUint64(message[32:], sector)
	binary.LittleEndian.PutUint64(message[40:], index)
	digest := sha256.Sum256(message[:])
	return binary.LittleEndian.Uint64(digest[:]) % p.Proof.Size.Nodes()
}

// Inputs returns the public inputs of each partition. The last sector's are repeated
// to fill a short one.
func (p *PoSt) Inputs() [][]fr.Element {
	shape := p.Proof.PoSt()
	perSlot := 1 + shape.Challenges
	total := p.Proof.Partitions(len(p.Sectors)) * shape.Sectors * perSlot
	inputs := make([]fr.Element, 0, total)
	for i, sector := range p.Sectors {
		for nodes := p.Challenges(i); len(nodes) > 0; nodes = nodes[shape.Challenges:] {
			inputs = appendNumbers(append(inputs, sector.CommR), nodes[:shape.Challenges]...)
		}
	}
	for len(inputs) < total {
		inputs = append(inputs, inputs[len(inputs)-perSlot:]...)
	}
	return slices.Collect(slices.Chunk(inputs, shape.Sectors*perSlot))
}
