package simulate

import (
	"context"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A source is a table of pseudo-random field elements.
type source [fil.NodeBytes]byte

// sub returns an independent source.
func (s source) sub(name string) source { return fil.Bytes(vanilla.SHA254(append(s[:], name...))) }

func (s source) at(row int, column uint64) fr.Element {
	var message [fil.NodeBytes + 16]byte
	copy(message[:], s[:])
	binary.LittleEndian.PutUint64(message[fil.NodeBytes:], uint64(row))
	binary.LittleEndian.PutUint64(message[fil.NodeBytes+8:], column)
	return vanilla.SHA254(message[:])
}

// everyBit is the mask of a tree in which nothing repeats.
const everyBit = ^uint64(0)

// A treeSpec describes a Merkle tree that is too large to hash, in one of two ways.
// A sparse tree has true hashes above the listed leaves and random nodes elsewhere,
// so only those leaves can be opened. A periodic tree is true throughout, because
// its leaves depend only on the bits of their index that are in mask.
type treeSpec struct {
	hasher vanilla.Hasher
	shape  fil.Tree
	mask   uint64
	leaves []uint64                     // indexes, already masked
	leaf   func(node uint64) fr.Element // called concurrently
	filler source                       // of the random nodes
}

// periodicLeaves returns the mask and the leaves of a periodic tree with distinct
// subtrees under its top ten bits, which select ρ in SnapDeals, and with distinct
// neighbours among its leaves.
func periodicLeaves(size fil.SectorSize) (mask uint64, leaves []uint64) {
	const highBits, lowBits = 10, 3
	last := size.Nodes() - 1
	mask = (last &^ (last >> highBits)) | (1<<lowBits - 1)
	for node := mask; node > 0; node = (node - 1) & mask {
		leaves = append(leaves, node)
	}
	return mask, append(leaves, 0)
}

// A tree holds the nodes that its spec makes true.
type tree struct {
	treeSpec
	rows  []map[uint64]fr.Element // from the leaves up
	masks []uint64                // of each row's indexes
}

func buildTree(ctx context.Context, spec treeSpec) (*tree, error) {
	t := &tree{treeSpec: spec}
	if err := t.addRow(ctx, spec.mask, spec.leaves, spec.leaf); err != nil {
		return nil, err
	}
	for height, arity := range spec.shape.Arities {
		shift := bits.TrailingZeros(uint(arity))
		parents := slices.Collect(maps.Keys(t.rows[height]))
		for i := range parents {
			parents[i] >>= shift
		}
		slices.Sort(parents)
		err := t.addRow(ctx, t.masks[height]>>shift, slices.Compact(parents), func(parent uint64) fr.Element {
			return spec.hasher.Hash(t.children(height, parent)...)
		})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *tree) addRow(ctx context.Context, mask uint64, indexes []uint64, value func(uint64) fr.Element) error {
	values, err := mapAll(ctx, indexes, value)
	row := make(map[uint64]fr.Element, len(indexes))
	for i, index := range indexes {
		row[index] = values[i]
	}
	t.rows, t.masks = append(t.rows, row), append(t.masks, mask)
	return err
}

// mapAll returns f of each index, computed on all cores.
func mapAll[T any](ctx context.Context, indexes []uint64, f func(uint64) T) ([]T, error) {
	const chunk = 128
	results := make([]T, len(indexes))
	return results, parallel.Chunks(ctx, len(indexes), chunk, func(first, end int) error {
		for i := first; i < end; i++ {
			results[i] = f(indexes[i])
		}
		return nil
	})
}

// node returns the node with that index in the row at that height.
func (t *tree) node(height int, index uint64) fr.Element {
	if value, ok := t.rows[height][index&t.masks[height]]; ok {
		return value
	}
	return t.filler.at(height, index)
}

// children returns the nodes at that height under a parent.
func (t *tree) children(height int, parent uint64) []fr.Element {
	nodes := make([]fr.Element, t.shape.Arities[height])
	for i := range nodes {
		nodes[i] = t.node(height, parent*uint64(len(nodes))+uint64(i))
	}
	return nodes
}

func (t *tree) root() fr.Element { return t.node(len(t.rows)-1, 0) }

func (t *tree) open(leaf uint64) vanilla.MerkleProof {
	proof := vanilla.MerkleProof{Root: t.root(), Leaf: t.node(0, leaf)}
	index := leaf
	for height, arity := range t.shape.Arities {
		position := int(index % uint64(arity))
		index /= uint64(arity)
		siblings := slices.Delete(t.children(height, index), position, position+1)
		proof.Path = append(proof.Path, vanilla.Level{Siblings: siblings, Index: position})
	}
	return proof
}

// periodicTree builds a tree that can be opened anywhere.
func periodicTree(ctx context.Context, size fil.SectorSize, hasher vanilla.Hasher, leaf func(uint64) fr.Element) (*tree, error) {
	spec := treeSpec{hasher: hasher, shape: size.TreeR(), leaf: leaf}
	if hasher == vanilla.SHA256 {
		spec.shape = size.TreeD()
	}
	spec.mask, spec.leaves = periodicLeaves(size)
	return buildTree(ctx, spec)
}

// sparseTree builds a Poseidon tree that can be opened at the given leaves.
func sparseTree(ctx context.Context, size fil.SectorSize, filler source, leaves []uint64, leaf func(uint64) fr.Element) (*tree, error) {
	return buildTree(ctx, treeSpec{hasher: vanilla.Poseidon, shape: size.TreeR(), mask: everyBit, leaves: leaves, leaf: leaf, filler: filler})
}

// randomLeaves returns a leaf function that draws on s.
func randomLeaves(s source) func(uint64) fr.Element {
	return func(node uint64) fr.Element { return s.at(0, node) }
}
