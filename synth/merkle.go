package synth

import (
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A TreeHash is the function that makes a Merkle node from its children.
type TreeHash int

// The hashes of Filecoin's trees.
const (
	PoseidonTree TreeHash = iota // [Builder.Poseidon]
	SHA256Tree                   // [Builder.SHA256Nums]
)

// A MerkleLevel is one step of a Merkle path.
type MerkleLevel struct {
	// Siblings are the parent's other 1, 3 or 7 children, in order. Their number is
	// part of the circuit, so it must also be right when compiling.
	Siblings []fr.Element
	// Index is the node's position among the children.
	Index int
}

const maxTreeArity = 8

// MerkleRoot allocates a path, which runs from the leaf upwards, as private
// variables. It returns the root that the path leads to and the leaf's index,
// lowest bit first. The caller constrains both.
func (b *Builder) MerkleRoot(hash TreeHash, leaf Num, path []MerkleLevel) (root Num, index []Bit) {
	root, index = leaf, make([]Bit, 0, 3*len(path))
	for _, level := range path {
		n := indexBits(len(level.Siblings))
		if level.Index < 0 || level.Index > len(level.Siblings) {
			failf("a Merkle level has index %d among %d children", level.Index, len(level.Siblings)+1)
		}
		b.Begin("level")
		for i := range n {
			index = append(index, b.Bit(level.Index>>i&1 == 1))
		}
		siblings := make([]Num, 0, maxTreeArity)
		for _, sibling := range level.Siblings {
			siblings = append(siblings, b.Num(sibling))
		}
		root = b.MerkleParent(hash, root, index[len(index)-n:], siblings)
		b.End()
	}
	return root, index
}

// MerkleParent returns the hash of 1, 3 or 7 siblings with node put among them. Its
// position is index, which has 1, 2 or 3 bits, the lowest first.
func (b *Builder) MerkleParent(hash TreeHash, node Num, index []Bit, siblings []Num) Num {
	if len(index) != indexBits(len(siblings)) {
		failf("a Merkle level has %d index bits for %d children", len(index), len(siblings)+1)
	}
	var children [maxTreeArity]Num
	switch len(index) {
	case 1:
		children[0] = b.Select(index[0], siblings[0], node)
		children[1] = b.Select(index[0], node, siblings[0])
	case 2:
		b.insert4(&children, node, index, siblings)
	default:
		b.insert8(&children, node, index, siblings)
	}
	switch hash {
	case PoseidonTree:
		return b.Poseidon(children[:len(siblings)+1]...)
	case SHA256Tree:
		return b.SHA256Nums(children[:len(siblings)+1]...)
	}
	failf("there is no TreeHash %d", hash)
	return Num{}
}

func indexBits(siblings int) int {
	if siblings != 1 && siblings != 3 && siblings != 7 {
		failf("a Merkle level has %d siblings, not 1, 3 or 7", siblings)
	}
	return bits.Len(uint(siblings))
}

// insert4 and insert8 make child k s[k] if k is below the index, node if it is the
// index, and s[k-1] if it is above. The order of the selections is Filecoin's.
func (b *Builder) insert4(child *[maxTreeArity]Num, node Num, index []Bit, s []Num) {
	low, high := index[0], index[1]
	child[0] = b.Select(high, s[0], b.Select(low, s[0], node))
	child[1] = b.Select(high, s[1], b.Select(low, node, s[0]))
	child[2] = b.Select(high, b.Select(low, s[2], node), s[1])
	child[3] = b.Select(high, b.Select(low, node, s[2]), s[2])
}

func (b *Builder) insert8(child *[maxTreeArity]Num, node Num, index []Bit, s []Num) {
	low, middle, high := index[0], index[1], index[2]
	firstOfHalf, lastOfHalf := b.And(low.Not(), middle.Not()), b.And(low, middle)
	child[0] = b.Select(high, s[0], b.Select(firstOfHalf, node, s[0]))
	child[1] = b.Select(high, s[1], b.Select(middle, s[1], b.Select(low, node, s[0])))
	child[2] = b.Select(high, s[2], b.Select(middle, b.Select(low, s[2], node), s[1]))
	child[3] = b.Select(high, s[3], b.Select(lastOfHalf, node, s[2]))
	child[4] = b.Select(high, b.Select(firstOfHalf, node, s[4]), s[3])
	child[5] = b.Select(high, b.Select(middle, s[5], b.Select(low, node, s[4])), s[4])
	child[6] = b.Select(high, b.Select(middle, b.Select(low, s[6], node), s[5]), s[5])
	child[7] = b.Select(high, b.Select(lastOfHalf, node, s[6]), s[6])
}
