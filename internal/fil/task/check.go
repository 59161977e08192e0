package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// soundPaths is the set of Merkle proofs whose path leads from their leaf to their root.
type soundPaths map[*vanilla.MerkleProof]bool

// climb adds those of proofs that are sound. It hashes them on all cores, and several at a time
// on each, which is most of the work of validation. The paths have one shape.
func (s soundPaths) climb(ctx context.Context, hasher vanilla.Hasher, proofs []*vanilla.MerkleProof) error {
	var mu sync.Mutex
	return parallel.Chunks(ctx, len(proofs), vanilla.ClimbBatch, func(first, end int) error {
		tops := hasher.Climb(proofs[first:end]...)
		mu.Lock()
		defer mu.Unlock()
		for i, p := range proofs[first:end] {
			s[p] = tops[i] == p.Root
		}
		return nil
	})
}

// A tree is what a Merkle proof is checked against.
type tree struct {
	sound    soundPaths
	root     fr.Element
	rootName string
}

// check reports why p does not open that node of the tree, if it does not. hint
// names the values that the node was derived from.
func (t *tree) check(p *vanilla.MerkleProof, node uint64, hint string) error {
	if err := t.checkPath(p); err != nil || p.Node() == node {
		return err
	}
	return fmt.Errorf("the Merkle path opens node %d, but the chain asks for node %d: check %s", p.Node(), node, hint)
}

// checkPath reports why p opens no node of the tree, if it opens none.
func (t *tree) checkPath(p *vanilla.MerkleProof) error {
	switch {
	case !t.sound[p]:
		return errors.New("the Merkle path does not lead from its leaf to its root: the proof or the sector is damaged")
	case p.Root != t.root:
		return fmt.Errorf("the Merkle path's root is not %s", t.rootName)
	}
	return nil
}

// in puts a field's name before an error. It passes nil through.
func in(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", field, err)
}

// checkChallenges runs check for every challenge of every partition, and returns the
// first failure in that order.
func checkChallenges(ctx context.Context, partitions, challenges int, check func(k, i int) error) error {
	results, err := parallel.Each(ctx, partitions*challenges, func(n int) error {
		k, i := n/challenges, n%challenges
		if err := check(k, i); err != nil {
			return fmt.Errorf("partition %d, challenge %d: %w", k, i, err)
		}
		return nil
	})
	return cmp.Or(err, cmp.Or(results...))
}
