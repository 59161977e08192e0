package simulate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// A sector has correctly computed labels only at the nodes in parents. The other labels
// are random.
type sector struct {
	claim               statement.Seal
	random              source
	parents             map[uint64]statement.Parents
	columns             map[uint64][]fr.Element // of those nodes and of their parents
	treeD, treeC, treeR *tree
}

// Seal returns the C1 output of a simulated sector.
//
// Synthetic and non-interactive PoRep draw their challenges from comm_r, precisely so
// that nobody can know them before sealing. For those, every node is sealed, which is
// offered up to 8 MiB.
func Seal(ctx context.Context, spec Spec) (*vanilla.Seal, error) {
	proof, random := spec.Proof, spec.source(spec.SectorNumber)
	inFull := proof.Synthetic() || proof.NonInteractive()
	if inFull && proof.Size > fil.Size8MiB {
		return nil, fmt.Errorf("cannot simulate %v: its challenges follow from comm_r, so it takes a real seal; registered proof %d has the same circuit",
			proof, proof.Usual().Number)
	}
	// The replica id, and so each challenge, depends on comm_d.
	treeD, err := periodicTree(ctx, proof.Size, vanilla.SHA256, randomLeaves(random.sub("data")))
	if err != nil {
		return nil, err
	}
	ticket := random.sub("ticket")
	s := &sector{random: random, treeD: treeD, claim: statement.Seal{
		Proof:     proof,
		ReplicaID: statement.ReplicaID(proof, spec.MinerID, spec.SectorNumber, ticket, treeD.root()),
		CommD:     treeD.root(),
		Seed:      random.sub("seed"),
	}}
	nodes := s.nodesToSeal(inFull)
	if err := s.label(ctx, nodes); err != nil {
		return nil, err
	}
	if err := s.commit(ctx, nodes); err != nil {
		return nil, err
	}
	c1 := &vanilla.Seal{Size: proof.Size, CommR: s.claim.CommR, CommD: s.claim.CommD, ReplicaID: s.claim.ReplicaID, Seed: s.claim.Seed, Ticket: ticket}
	c1.Partitions = make([][]vanilla.SealChallenge, proof.Partitions(1))
	for k := range c1.Partitions {
		for _, node := range s.claim.Challenges(k) {
			c1.Partitions[k] = append(c1.Partitions[k], s.open(node))
		}
	}
	return c1, nil
}

// nodesToSeal returns, ascending, the nodes that may be challenged.
func (s *sector) nodesToSeal(all bool) (nodes []uint64) {
	if all {
		for node := uint64(1); node < s.claim.Proof.Size.Nodes(); node++ {
			nodes = append(nodes, node)
		}
		return nodes
	}
	for k := range s.claim.Proof.Partitions(1) {
		nodes = append(nodes, s.claim.Challenges(k)...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// label gives the nodes their true labels. One of them may be another's parent, so
// it goes by layer and then by node, as sealing does.
func (s *sector) label(ctx context.Context, nodes []uint64) error {
	parents, err := mapAll(ctx, nodes, statement.NewGraph(s.claim.Proof).Parents)
	if err != nil {
		return err
	}
	s.parents, s.columns = map[uint64]statement.Parents{}, map[uint64][]fr.Element{}
	for i, node := range nodes {
		s.parents[node] = parents[i]
		for _, n := range append(parents[i][:], node) {
			s.addRandomColumn(n)
		}
	}
	for layer := 1; layer <= s.claim.Proof.Size.PoRep().Layers && ctx.Err() == nil; layer++ {
		for _, node := range nodes {
			c := s.withLabels(node)
			c.Column.Labels[layer-1] = c.Label(s.claim.ReplicaID, layer, node)
		}
	}
	return ctx.Err()
}

func (s *sector) addRandomColumn(node uint64) {
	if s.columns[node] != nil {
		return
	}
	labels := make([]fr.Element, s.claim.Proof.Size.PoRep().Layers)
	for i := range labels {
		labels[i] = s.random.at(i, node)
	}
	s.columns[node] = labels
}

// withLabels returns a challenge without its paths. It shares the sector's labels.
func (s *sector) withLabels(node uint64) (c vanilla.SealChallenge) {
	c.Column.Labels = s.columns[node]
	for i, parent := range s.parents[node] {
		c.Parents[i].Labels = s.columns[parent]
	}
	return c
}

// commit builds trees C and R, and sets comm_r.
func (s *sector) commit(ctx context.Context, nodes []uint64) (err error) {
	size := s.claim.Proof.Size
	s.treeC, err = sparseTree(ctx, size, s.random.sub("tree c"), slices.Collect(maps.Keys(s.columns)), func(node uint64) fr.Element {
		return vanilla.Poseidon.Hash(s.columns[node]...)
	})
	if err != nil {
		return err
	}
	s.treeR, err = sparseTree(ctx, size, s.random.sub("tree r"), nodes, func(node uint64) fr.Element {
		labels, leaf := s.columns[node], s.treeD.node(0, node)
		return *leaf.Add(&leaf, &labels[len(labels)-1])
	})
	if err != nil {
		return err
	}
	s.claim.CommR = vanilla.CommR(s.treeC.root(), s.treeR.root())
	return nil
}

func (s *sector) open(node uint64) vanilla.SealChallenge {
	c := s.withLabels(node)
	c.Data, c.Replica, c.Column.Proof = s.treeD.open(node), s.treeR.open(node), s.treeC.open(node)
	for i, parent := range s.parents[node] {
		c.Parents[i].Proof = s.treeC.open(parent)
	}
	return c
}
