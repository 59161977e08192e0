package vanilla

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/r1cs/poseidon"
)

// SHA254 is SHA-256 with the top two bits cleared, read as a little-endian number.
func SHA254(data []byte) fr.Element {
	digest := sha256.Sum256(data)
	digest[fil.NodeBytes-1] &= 0x3f
	x, _ := fil.Element(&digest) // 2^254 is below the modulus
	return x
}

// A Hasher is the hash function of a tree.
type Hasher int

// The hashers.
const (
	SHA256   Hasher = iota // of tree D, which is binary
	Poseidon               // of trees R and C
)

// Hash returns the parent of the children.
func (h Hasher) Hash(children ...fr.Element) fr.Element {
	if h == Poseidon {
		return poseidon.Hash(children...)
	}
	var pair [2 * fil.NodeBytes]byte
	return SHA254(appendElements(pair[:0], children...))
}

// HashAll cuts children into len(parents) equal parts, and sets each parent to the hash of
// its part. parents may be the start of children.
func (h Hasher) HashAll(parents, children []fr.Element) {
	if h == Poseidon {
		poseidon.HashAll(parents, children)
		return
	}
	for i := range parents {
		parents[i] = h.Hash(children[2*i], children[2*i+1])
	}
}

// Climb returns the node at the top of each proof's path, from its leaf. The paths have one
// shape. It is fastest for a multiple of ClimbBatch.
func (h Hasher) Climb(proofs ...*MerkleProof) []fr.Element {
	nodes, children := make([]fr.Element, len(proofs)), make([]fr.Element, 0, len(proofs)*maxArity)
	for i, p := range proofs {
		nodes[i] = p.Leaf
	}
	for height := range proofs[0].Path {
		children = children[:0]
		for i, p := range proofs {
			level := &p.Path[height]
			children = append(append(children, level.Siblings[:level.Index]...), nodes[i])
			children = append(children, level.Siblings[level.Index:]...)
		}
		h.HashAll(nodes, children)
	}
	return nodes
}

// ClimbBatch is how many paths Climb hashes at once.
const ClimbBatch = poseidon.Lanes

// CommR returns the commitment to a replica and its columns.
func CommR(commC, commRLast fr.Element) fr.Element { return poseidon.Hash(commC, commRLast) }

// LabelParents returns the labels that the challenged node's label depends on in a
// layer, counted from 1: its DRG parents' in that layer and, after the first, its
// expander parents' in the layer before, over and over.
func (c *SealChallenge) LabelParents(layer int) (labels [fil.LabelParents]fr.Element) {
	distinct := len(c.Parents)
	if layer == 1 {
		distinct = fil.DRGParents
	}
	for i := range labels {
		if parent := i % distinct; parent < fil.DRGParents {
			labels[i] = c.Parents[parent].Labels[layer-1]
		} else {
			labels[i] = c.Parents[parent].Labels[layer-2]
		}
	}
	return labels
}

// Label returns what the challenged node's label in a layer must be, given its
// parents' labels.
func (c *SealChallenge) Label(replicaID fr.Element, layer int, node uint64) fr.Element {
	var buffer [(2 + fil.LabelParents) * fil.NodeBytes]byte
	head := appendElements(buffer[:0], replicaID)
	head = binary.BigEndian.AppendUint32(head, uint32(layer))
	binary.BigEndian.AppendUint64(head, node)
	parents := c.LabelParents(layer)
	return SHA254(appendElements(buffer[:2*fil.NodeBytes], parents[:]...))
}

func appendElements(dst []byte, elements ...fr.Element) []byte {
	for _, x := range elements {
		b := fil.Bytes(x)
		dst = append(dst, b[:]...)
	}
	return dst
}
