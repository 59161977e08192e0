package vanilla

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
)

// sizeOf returns the sector size whose tree R is as deep as the proof's path.
func sizeOf(replica *MerkleProof) (fil.SectorSize, error) {
	for _, size := range fil.SectorSizes() {
		if len(size.TreeR().Arities) == len(replica.Path) {
			return size, nil
		}
	}
	return 0, fmt.Errorf("a Merkle path of %d levels fits none of the five sector sizes", len(replica.Path))
}

func checkCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("has %d %s, not %d", got, what, want)
	}
	return nil
}

// checkShape makes sure that the path can be climbed in such a tree.
func (p *MerkleProof) checkShape(tree fil.Tree) error {
	if err := checkCount("Merkle levels", len(p.Path), len(tree.Arities)); err != nil {
		return err
	}
	for i, level := range p.Path {
		arity := tree.Arities[i]
		if len(level.Siblings) != arity-1 || level.Index >= arity {
			return fmt.Errorf("level %d of the Merkle path has %d siblings and index %d, but the tree's arity is %d",
				i, len(level.Siblings), level.Index, arity)
		}
	}
	return nil
}

// A labeling is an encoding's list of what went into one label.
type labeling struct {
	parents     []fr.Element
	layer, node uint64
}

// A rawChallenge is a seal challenge as decoded, before any count is checked.
type rawChallenge struct {
	SealChallenge
	labelings []labeling
	encoding  labeling
}

// finish checks the challenge against the sector size, and its labelings against
// its columns.
func (c *rawChallenge) finish(size fil.SectorSize) error {
	layers, treeR := size.PoRep().Layers, size.TreeR()
	checkColumn := func(column *Column) error {
		return cmp.Or(checkCount("layers", len(column.Labels), layers), column.Proof.checkShape(treeR))
	}
	err := cmp.Or(
		within("comm_d_proofs", c.Data.checkShape(size.TreeD())),
		within("comm_r_last_proof", c.Replica.checkShape(treeR)),
		within("replica_column_proofs.c_x", checkColumn(&c.Column)),
		within("labeling_proofs", checkCount("layers", len(c.labelings), layers)),
	)
	if err != nil {
		return err
	}
	for i := range c.Parents {
		if err := checkColumn(&c.Parents[i]); err != nil {
			return within("replica_column_proofs."+ParentName(i), err)
		}
	}
	for i := range c.labelings {
		if err := c.checkLabeling(&c.labelings[i], i+1); err != nil {
			return within("labeling_proofs", atIndex(i, err))
		}
	}
	return within("encoding_proof", c.checkLabeling(&c.encoding, layers))
}

func (c *rawChallenge) checkLabeling(l *labeling, layer int) error {
	if err := checkCount("parents", len(l.parents), fil.LabelParents); err != nil {
		return err
	}
	if node := c.Column.Proof.Node(); l.layer != uint64(layer) || l.node != node {
		return fmt.Errorf("is for node %d in layer %d, but the column's Merkle path calls for node %d in layer %d",
			l.node, l.layer, node, layer)
	}
	for i, label := range c.LabelParents(layer) {
		if l.parents[i] != label {
			return fmt.Errorf("parent label %d differs from the one in that parent's column", i)
		}
	}
	return nil
}

// ParentName returns the encodings' name for SealChallenge.Parents[i].
func ParentName(i int) string {
	if i < fil.DRGParents {
		return fmt.Sprintf("drg_parents[%d]", i)
	}
	return fmt.Sprintf("exp_parents[%d]", i-fil.DRGParents)
}

// add checks a decoded challenge and appends it to the last partition. The first
// one sets the sector size.
func (s *Seal) add(c *rawChallenge) (err error) {
	if s.Size == 0 {
		if s.Size, err = sizeOf(&c.Replica); err != nil {
			return within("comm_r_last_proof", err)
		}
	}
	if err := c.finish(s.Size); err != nil {
		return err
	}
	last := &s.Partitions[len(s.Partitions)-1]
	*last = append(*last, c.SealChallenge)
	return nil
}

// checkCounts checks what add could not: that there are enough challenges.
func (s *Seal) checkCounts() error {
	if s.Size == 0 {
		return within("vanilla_proofs", errors.New("holds no challenge"))
	}
	for i, partition := range s.Partitions {
		if err := checkCount("challenges", len(partition), s.Size.PoRep().Challenges); err != nil {
			return within("vanilla_proofs", atIndex(i, err))
		}
	}
	return nil
}
