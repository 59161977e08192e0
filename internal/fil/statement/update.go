package statement

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/r1cs/poseidon"
)

// An Update says that a new replica is an old one with new data encoded into it.
type Update struct {
	Size                         fil.SectorSize
	CommROld, CommDNew, CommRNew fr.Element
}

func hashRandomness(a, b fr.Element) fr.Element {
	return poseidon.HashTagged(poseidon.RandomnessTag, a, b)
}

// Challenges returns the nodes that a partition must open. They lie in the
// partition's own share of the sector.
func (u *Update) Challenges(partition int) []uint64 {
	const digestBits = fr.Bits - 1
	shape := u.Size.Snap()
	width := u.Size.NodeBits() - shape.PartitionBits()
	perDigest := digestBits / width
	firstDigest := partition * ((shape.Challenges + perDigest - 1) / perDigest)

	nodes := make([]uint64, shape.Challenges)
	var digest [fr.Limbs]uint64
	for i := range nodes {
		if i%perDigest == 0 {
			hash := hashRandomness(u.CommRNew, fr.NewElement(uint64(firstDigest+i/perDigest)))
			digest = hash.Bits()
		}
		nodes[i] = uint64(partition) << width
		for bit := range width {
			at := i%perDigest*width + bit
			nodes[i] |= digest[at/64] >> (at % 64) & 1 << bit
		}
	}
	return nodes
}

// Rho returns the factor by which a node's new data enters the new replica. It
// depends on the node's high bits alone, and not on CommRNew.
func (u *Update) Rho(node uint64) fr.Element {
	shape := u.Size.Snap()
	high := node >> (u.Size.NodeBits() - shape.Hs[shape.HIndex])
	return hashRandomness(hashRandomness(u.CommDNew, u.CommROld), fr.NewElement(high))
}

// Encode returns a node of the new replica.
func Encode(oldReplica, newData, rho fr.Element) fr.Element {
	newData.Mul(&newData, &rho)
	return *newData.Add(&newData, &oldReplica)
}

// Inputs returns the public inputs of each partition.
func (u *Update) Inputs() [][]fr.Element {
	shape := u.Size.Snap()
	all := make([][]fr.Element, shape.Partitions)
	for k := range all {
		all[k] = []fr.Element{fr.NewElement(shape.Selector(k)), u.CommROld, u.CommDNew, u.CommRNew}
	}
	return all
}
