// Package vanilla holds the proofs that a sealing node hands to the SNARK prover,
// and reads and writes their encodings. A value that a reader returns has exactly
// the counts that its sector size calls for, and only canonical field elements;
// whether it proves anything is for package task to check.
package vanilla

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
)

// A MerkleProof opens one leaf of a tree. SHA-256 nodes are cut to 254 bits, so
// they are field elements too.
type MerkleProof struct {
	Root, Leaf fr.Element
	Path       []Level // from the leaves up, one for each of fil.Tree.Arities
}

// A Level is one step of a Merkle path.
type Level struct {
	Siblings []fr.Element // in order, without the node itself
	Index    int          // the node's position among its parent's children
}

// Node returns the index of the leaf.
func (p *MerkleProof) Node() uint64 {
	var node uint64
	for i := len(p.Path) - 1; i >= 0; i-- {
		node = node*uint64(len(p.Path[i].Siblings)+1) + uint64(p.Path[i].Index)
	}
	return node
}

// A Seal is the output of a sector's first commit phase, C1.
type Seal struct {
	Size                    fil.SectorSize
	Partitions              [][]SealChallenge
	CommR, CommD, ReplicaID fr.Element
	Seed, Ticket            [32]byte
}

// A SealChallenge opens one node of a sealed sector. The encodings also list the
// parents of each label, which repeat the columns: readers compare and drop them.
type SealChallenge struct {
	Data    MerkleProof // in tree D, whose root is comm_d
	Replica MerkleProof // in tree R, whose root is comm_r_last
	Column  Column
	// Parents holds the DRG parents' columns, then the expander parents'.
	Parents [fil.DRGParents + fil.ExpanderParents]Column
}

// A Column opens a node's labels in tree C, whose root is comm_c.
type Column struct {
	Labels []fr.Element // one for each layer
	Proof  MerkleProof  // its leaf is the hash of the labels
}

// A PoRepPartition is the assignment of one PoRep circuit. comm_c and comm_r_last
// are the roots in its challenges.
type PoRepPartition struct {
	ReplicaID, CommD, CommR fr.Element
	Challenges              []SealChallenge
}

// A PoStSector is one sector's share of a PoSt. A PoSt circuit is assigned a slice
// of exactly fil.PoStShape.Sectors of them, each with fil.PoStShape.Challenges
// paths: short partitions are padded, and WinningPoSt is unrolled, beforehand.
type PoStSector struct {
	Number                  uint64
	CommR, CommC, CommRLast fr.Element
	Paths                   []MerkleProof // in tree R
}

// A SnapProof is the vanilla proof of one partition of a SnapDeals update.
type SnapProof struct {
	CommC      fr.Element
	ApexLeaves []fr.Element // nodes of the new tree D
	Challenges []SnapChallenge
}

// A SnapChallenge opens one node before and after an update.
type SnapChallenge struct {
	OldReplica, NewData, NewReplica MerkleProof
}

// A SnapPartition is the assignment of one SnapDeals circuit.
type SnapPartition struct {
	Index                        int
	CommROld, CommDNew, CommRNew fr.Element
	SnapProof
}
