package circuits

import (
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/synth"
)

// PoRep defines a partition of a seal proof: each challenged node of the replica is
// its data plus a key, and the key is the last of a column of labels that were
// hashed from the replica id and the parents' labels.
func PoRep(size fil.SectorSize, p *vanilla.PoRepPartition) synth.Definition {
	shape := size.PoRep()
	return func(b *synth.Builder) {
		requireCount(b, "challenges", len(p.Challenges), shape.Challenges)
		s := sealedSector{layers: shape.Layers}
		s.replicaID = b.ToBytes(public(b, p.ReplicaID))
		s.commD = public(b, p.CommD)
		commR := public(b, p.CommR)
		s.commRLast = b.Num(p.Challenges[0].Replica.Root)
		s.commC = b.Num(p.Challenges[0].Column.Proof.Root)
		assertCommR(b, commR, s.commC, s.commRLast)
		b.Repeat("challenge", len(p.Challenges), func(b *synth.Builder, i int) { s.challenge(b, &p.Challenges[i]) })
	}
}

// A sealedSector holds the variables that all challenges share.
type sealedSector struct {
	layers                  int
	replicaID               [nodeBits]synth.Bit
	commD, commC, commRLast synth.Num
}

const nodeBits = 8 * fil.NodeBytes

// parentColumns holds the labels of the DRG parents, then of the expander parents.
type parentColumns [fil.DRGParents + fil.ExpanderParents][]synth.Num

func (s *sealedSector) challenge(b *synth.Builder, c *vanilla.SealChallenge) {
	data := b.Num(c.Data.Leaf)
	include(b, "data", synth.SHA256Tree, data, &c.Data, s.commD)

	var parents parentColumns
	for i := range parents {
		column := &c.Parents[i]
		requireCount(b, "labels in a column", len(column.Labels), s.layers)
		b.Begin("parent")
		parents[i] = private(b, column.Labels)
		include(b, "path", synth.PoseidonTree, b.Poseidon(parents[i]...), &column.Proof, s.commC)
		b.End()
	}

	var node [64]synth.Bit
	index := c.Column.Proof.Node()
	for i := range node {
		node[i] = b.Bit(index>>i&1 == 1)
	}
	b.PackInputs(node[:])

	labels := make([]synth.Num, s.layers)
	for i := range labels {
		labels[i] = s.label(b, i+1, &node, &parents)
	}
	include(b, "replica", synth.PoseidonTree, b.Add(labels[s.layers-1], data), &c.Replica, s.commRLast)
	include(b, "column", synth.PoseidonTree, b.Poseidon(labels...), &c.Column.Proof, s.commC)
}

// label hashes a node's label in a layer, counted from one. The message is the
// replica id; the layer and the node, big-endian, padded to 32 bytes; and the
// parents' labels, repeated. The first layer has no expander parents.
func (s *sealedSector) label(b *synth.Builder, layer int, node *[64]synth.Bit, parents *parentColumns) synth.Num {
	b.Begin("label")
	defer b.End()
	var message [(2 + fil.LabelParents) * nodeBits]synth.Bit
	copy(message[:], s.replicaID[:])
	position := message[nodeBits:]
	for i := range 32 {
		position[31-i] = synth.ConstantBit(layer>>i&1 == 1)
	}
	for i, bit := range node {
		position[32+63-i] = bit
	}

	labels := message[2*nodeBits:]
	filled := 0
	for i, column := range parents {
		from := layer
		if i >= fil.DRGParents {
			from--
		}
		if from > 0 {
			bytes := b.ToBytes(column[from-1])
			filled += copy(labels[filled:], bytes[:])
		}
	}
	for filled < len(labels) {
		filled += copy(labels[filled:], labels[:filled])
	}
	return b.PackHash(b.SHA256(message[:]))
}
