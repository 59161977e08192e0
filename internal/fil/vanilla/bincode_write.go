package vanilla

import (
	"encoding/binary"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
)

// An encoder appends bincode.
type encoder []byte

func (e *encoder) u32(x int)                { *e = binary.LittleEndian.AppendUint32(*e, uint32(x)) }
func (e *encoder) u64(x uint64)             { *e = binary.LittleEndian.AppendUint64(*e, x) }
func (e *encoder) count(n int)              { e.u64(uint64(n)) }
func (e *encoder) elements(x ...fr.Element) { *e = appendElements(*e, x...) }

func (e *encoder) list(elements []fr.Element) {
	e.count(len(elements))
	e.elements(elements...)
}

// pathParts splits a path into its base, sub and top parts, as far as it has them.
func pathParts(path []Level, tree fil.Tree) [][]Level {
	base := len(path) - tree.Upper
	parts := [][]Level{path[:base]}
	for i := base; i < len(path); i++ {
		parts = append(parts, path[i:i+1])
	}
	return parts
}

func (e *encoder) merkleProof(p *MerkleProof, tree fil.Tree) {
	e.u32(tree.Upper)
	if tree.Upper == 0 {
		e.elements(p.Root, p.Leaf)
	}
	for _, part := range pathParts(p.Path, tree) {
		e.count(len(part))
		for _, level := range part {
			e.list(level.Siblings)
			e.count(level.Index)
		}
	}
	if tree.Upper > 0 {
		e.elements(p.Root, p.Leaf)
	}
}

func (e *encoder) column(c *Column, tree fil.Tree) {
	e.u32(int(c.Proof.Node()))
	e.list(c.Labels)
	e.merkleProof(&c.Proof, tree)
}

func (e *encoder) labeling(c *SealChallenge, layer int) {
	parents := c.LabelParents(layer)
	e.list(parents[:])
	e.u32(layer)
	e.u64(c.Column.Proof.Node())
}

func (e *encoder) sealChallenge(c *SealChallenge, size fil.SectorSize) {
	layers, tree := size.PoRep().Layers, size.TreeR()
	e.merkleProof(&c.Data, size.TreeD())
	e.merkleProof(&c.Replica, tree)
	e.column(&c.Column, tree)
	for _, parents := range [][]Column{c.Parents[:fil.DRGParents], c.Parents[fil.DRGParents:]} {
		e.count(len(parents))
		for i := range parents {
			e.column(&parents[i], tree)
		}
	}
	e.count(layers)
	for layer := 1; layer <= layers; layer++ {
		e.labeling(c, layer)
	}
	e.labeling(c, layers)
}

// Bincode returns the C1 output as SupraSeal writes it.
func (s *Seal) Bincode() []byte {
	var e encoder
	e.count(len(s.Partitions))
	for _, partition := range s.Partitions {
		e.count(len(partition))
		for i := range partition {
			e.sealChallenge(&partition[i], s.Size)
		}
	}
	e.elements(s.CommR, s.CommD, s.ReplicaID)
	return append(append(e, s.Seed[:]...), s.Ticket[:]...)
}

// Bincode returns what ReadPoStSector reads.
func (s *PoStSector) Bincode(size fil.SectorSize) []byte {
	var e encoder
	e.u64(s.Number)
	e.elements(s.CommR)
	e.count(1)
	e.count(len(s.Paths))
	tree := size.TreeR()
	for i := range s.Paths {
		e.merkleProof(&s.Paths[i], tree)
	}
	e.elements(s.CommC, s.CommRLast)
	return e
}

// Bincode returns what ReadSnapProof reads.
func (p *SnapProof) Bincode(size fil.SectorSize) []byte {
	var e encoder
	e.elements(p.CommC)
	e.list(p.ApexLeaves)
	e.count(len(p.Challenges))
	treeD, treeR := size.TreeD(), size.TreeR()
	for i := range p.Challenges {
		c := &p.Challenges[i]
		e.merkleProof(&c.OldReplica, treeR)
		e.merkleProof(&c.NewData, treeD)
		e.merkleProof(&c.NewReplica, treeR)
	}
	return e
}
