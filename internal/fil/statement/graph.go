package statement

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"

	"golang.org/x/crypto/blake2b"

	"github.com/kilnzk/kiln/internal/fil"
)

// A Graph is the stacked graph of one seal proof: which labels each label hashes.
type Graph struct {
	nodes       uint64
	legacy      bool
	drgSeed     [28]byte
	feistelKeys [3]uint64
}

// Parents are a node's DRG parents, then its expander parents.
type Parents [fil.DRGParents + fil.ExpanderParents]uint64

// porepID returns the constant that separates the seal proofs' graphs and replicas.
func porepID(proof fil.Registered) (id [32]byte) {
	binary.LittleEndian.PutUint64(id[:], uint64(proof.Number))
	return id
}

// NewGraph returns the graph of a seal proof.
func NewGraph(proof fil.Registered) *Graph {
	id := porepID(proof)
	drg := sha256.Sum256(append([]byte("Filecoin_DRSample"), id[:]...))
	feistel := sha256.Sum256(append([]byte("Filecoin_Feistel"), id[:]...))
	g := &Graph{nodes: proof.Size.Nodes(), legacy: proof.LegacyGraph(), drgSeed: [28]byte(drg[:])}
	for i := range g.feistelKeys {
		g.feistelKeys[i] = binary.LittleEndian.Uint64(feistel[8*i:])
	}
	return g
}

// Parents returns the parents of a node other than 0. Its DRG parents come before it.
func (g *Graph) Parents(node uint64) (parents Parents) {
	if node > 1 {
		g.sampleDRG(node, parents[:fil.DRGParents])
	}
	for i := range uint64(fil.ExpanderParents) {
		edge := g.permute(node*fil.ExpanderParents + i)
		if g.legacy {
			edge = uint64(uint32(edge)) // API 1.0 narrows before it divides
		}
		parents[fil.DRGParents+i] = edge / fil.ExpanderParents
	}
	return parents
}

// sampleDRG is the bucket sampling of Alwen, Blocki and Harsha
// (https://eprint.iacr.org/2017/443), on a graph with five nodes for each of ours.
// The sixth parent is the node before.
func (g *Graph) sampleDRG(node uint64, parents []uint64) {
	const sampled = fil.DRGParents - 1
	if g.legacy {
		parents[sampled] = node - 1
	} else {
		parents[0], parents = node-1, parents[1:]
	}
	var key [32]byte
	copy(key[:], g.drgSeed[:])
	binary.LittleEndian.PutUint32(key[len(g.drgSeed):], uint32(node))
	random := chacha8Words(&key)

	fine := node * sampled
	buckets := uint64(bits.Len64(fine - 1))
	for i := range sampled {
		farthest := min(fine, 2<<(random[2*i]%buckets))
		nearest := max(2, farthest/2)
		distance := nearest + random[2*i+1]%(farthest-nearest+1)
		parents[i] = (fine - distance) / sampled
	}
}

// permute shuffles the expander's edges with a Feistel network over the next even
// number of bits, repeated until the result is an edge.
func (g *Graph) permute(edge uint64) uint64 {
	edges := g.nodes * fil.ExpanderParents
	half := (bits.Len64(edges-1) + 1) / 2
	mask := uint64(1)<<half - 1
	for {
		left, right := edge>>half, edge&mask
		for _, key := range g.feistelKeys {
			var block [16]byte
			binary.BigEndian.PutUint64(block[:], right)
			binary.BigEndian.PutUint64(block[8:], key)
			digest := blake2b.Sum512(block[:])
			left, right = right, left^binary.BigEndian.Uint64(digest[:])&mask
		}
		if edge = left<<half | right; edge < edges {
			return edge
		}
	}
}

// chacha8Words returns the first two blocks of the eight-round ChaCha stream with a
// zero nonce, as Rust's ChaCha8Rng does. math/rand/v2's ChaCha8 is another generator.
func chacha8Words(key *[32]byte) (words [16]uint64) {
	start := [16]uint32{0x61707865, 0x3320646e, 0x79622d32, 0x6b206574} // "expand 32-byte k"
	for i := range 8 {
		start[4+i] = binary.LittleEndian.Uint32(key[4*i:])
	}
	for block := range 2 {
		start[12] = uint32(block)
		x := start
		for round := range 8 {
			slant := round % 2 // columns, then diagonals
			for i := range 4 {
				quarterRound(&x[i], &x[4+(i+slant)%4], &x[8+(i+2*slant)%4], &x[12+(i+3*slant)%4])
			}
		}
		for i := range 8 {
			words[8*block+i] = uint64(x[2*i]+start[2*i]) | uint64(x[2*i+1]+start[2*i+1])<<32
		}
	}
	return words
}

func quarterRound(a, b, c, d *uint32) {
	*a += *b
	*d = bits.RotateLeft32(*d^*a, 16)
	*c += *d
	*b = bits.RotateLeft32(*b^*c, 12)
	*a += *b
	*d = bits.RotateLeft32(*d^*a, 8)
	*c += *d
	*b = bits.RotateLeft32(*b^*c, 7)
}
