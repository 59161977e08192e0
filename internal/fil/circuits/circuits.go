// Package circuits defines Filecoin's four circuits. The published keys fit only
// the reference's exact order of variables and constraints, and its choice of
// factors, so none of that is free to change here.
//
// A definition takes a partition with the counts that its sector size calls for,
// as package vanilla's readers return it. Other counts make synth.Circuit.Assign
// fail; other values give a witness that does not satisfy the circuit.
package circuits

import (
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/synth"
)

// Compile compiles one of the twenty circuits.
func Compile(c fil.Circuit) (*synth.Circuit, error) {
	if !c.Valid() {
		return nil, fmt.Errorf("there is no %s circuit", c)
	}
	return synth.Compile(blank(c))
}

// blank defines a circuit with every value zero.
func blank(c fil.Circuit) synth.Definition {
	data, replica := blankProof(c.Size.TreeD()), blankProof(c.Size.TreeR())
	switch c.Kind {
	case fil.PoRep:
		shape := c.Size.PoRep()
		column := vanilla.Column{Labels: make([]fr.Element, shape.Layers), Proof: replica}
		challenge := vanilla.SealChallenge{Data: data, Replica: replica, Column: column}
		for i := range challenge.Parents {
			challenge.Parents[i] = column
		}
		return PoRep(c.Size, &vanilla.PoRepPartition{Challenges: copies(challenge, shape.Challenges)})
	case fil.Snap:
		shape := c.Size.Snap()
		return Snap(c.Size, &vanilla.SnapPartition{SnapProof: vanilla.SnapProof{
			ApexLeaves: make([]fr.Element, shape.ApexLeaves),
			Challenges: copies(vanilla.SnapChallenge{OldReplica: replica, NewData: data, NewReplica: replica}, shape.Challenges),
		}})
	}
	shape := c.PoSt()
	return PoSt(c, copies(vanilla.PoStSector{Paths: copies(replica, shape.Challenges)}, shape.Sectors))
}

func blankProof(tree fil.Tree) (proof vanilla.MerkleProof) {
	for _, arity := range tree.Arities {
		proof.Path = append(proof.Path, vanilla.Level{Siblings: make([]fr.Element, arity-1)})
	}
	return proof
}

func copies[T any](value T, n int) []T { return slices.Repeat([]T{value}, n) }

func requireCount(b *synth.Builder, what string, got, want int) {
	if got != want {
		b.Fail(fmt.Errorf("the circuit takes %d %s, not %d", want, what, got))
	}
}

// public allocates a private variable and an input that equals it.
func public(b *synth.Builder, value fr.Element) synth.Num {
	x := b.Num(value)
	b.Inputize(x)
	return x
}

// private allocates a variable for each value.
func private(b *synth.Builder, values []fr.Element) []synth.Num {
	nums := make([]synth.Num, len(values))
	for i, value := range values {
		nums[i] = b.Num(value)
	}
	return nums
}

// maxLevels is the depth of the deepest tree, a 64 GiB sector's tree D.
const maxLevels = 31

// include proves that leaf is in the tree under root, and makes its index public.
func include(b *synth.Builder, name string, hash synth.TreeHash, leaf synth.Num, proof *vanilla.MerkleProof, root synth.Num) {
	b.Begin(name)
	defer b.End()
	path := make([]synth.MerkleLevel, 0, maxLevels)
	for _, level := range proof.Path {
		path = append(path, synth.MerkleLevel(level))
	}
	reached, index := b.MerkleRoot(hash, leaf, path)
	b.PackInputs(index)
	b.AssertEqual(reached, root)
}

// assertCommR proves, for PoRep and PoSt, that comm_r commits to the two roots.
func assertCommR(b *synth.Builder, commR, commC, commRLast synth.Num) {
	b.Begin("comm_r")
	defer b.End()
	b.AssertEqual(commR, b.Poseidon(commC, commRLast))
}
