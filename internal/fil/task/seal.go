package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

func parseSeal(ctx context.Context, req *Request) (*Task, error) {
	if len(req.Payloads) != 1 {
		return nil, fmt.Errorf("a porep takes one C1 output, not %d", len(req.Payloads))
	}
	c1, err := vanilla.ReadC1(req.Payloads[0])
	if err != nil {
		return nil, in("C1 output", err)
	}
	proof, err := sealProof(req, c1)
	if err != nil {
		return nil, err
	}
	t, claim := &Task{Proof: proof}, sealStatement(proof, c1.Seal)
	if t.Sectors, err = checkIdentity(req, proof, c1); err != nil {
		return nil, err
	}
	if err := checkSeal(ctx, claim, c1.Partitions); err != nil {
		return nil, in("C1 output", err)
	}
	t.Inputs = claim.Inputs()
	t.Aggregate, t.Binding = req.Aggregate && proof.NonInteractive(), statement.Binding(*claim)
	for _, challenges := range c1.Partitions {
		partition := &vanilla.PoRepPartition{ReplicaID: c1.ReplicaID, CommD: c1.CommD, CommR: c1.CommR, Challenges: challenges}
		t.Definitions = append(t.Definitions, circuits.PoRep(proof.Size, partition))
	}
	return t, nil
}

func sealStatement(proof fil.Registered, s *vanilla.Seal) *statement.Seal {
	return &statement.Seal{Proof: proof, ReplicaID: s.ReplicaID, CommD: s.CommD, CommR: s.CommR, Seed: s.Seed}
}

// sealProof returns the registered proof that the request, the C1 and its graph agree on.
func sealProof(req *Request, c1 *vanilla.C1) (fil.Registered, error) {
	candidates, err := req.candidates(c1.Size)
	if err != nil {
		return fil.Registered{}, err
	}
	if c1.Proof != nil {
		if req.RegisteredProof != nil && *req.RegisteredProof != c1.Proof.Number {
			return fil.Registered{}, fmt.Errorf("the request is for registered proof %d, but the C1 output says %d (%s)",
				*req.RegisteredProof, c1.Proof.Number, c1.Proof.SealName())
		}
		candidates = []fil.Registered{*c1.Proof}
	}
	// Each seal proof has a graph of its own. Its expander parents tell it best, since
	// DRG parents lie near their node and often agree by chance.
	first := &c1.Partitions[0][0]
	matches := func(proof fil.Registered) (n int) {
		for i, parent := range statement.NewGraph(proof).Parents(first.Column.Proof.Node()) {
			if i >= fil.DRGParents && first.Parents[i].Proof.Node() == parent {
				n++
			}
		}
		return n
	}
	const most = fil.ExpanderParents/2 + 1
	stated := bestFit(candidates, matches)
	if matches(stated) >= most {
		return stated, nil
	}
	if other := bestFit(stated.Versions(), matches); matches(other) >= most {
		return stated, fmt.Errorf("the C1 output follows the graph of registered proof %d (%s), not that of %d", other.Number, other.SealName(), stated.Number)
	}
	return stated, errors.New("the C1 output follows no registered proof's graph: the sector was sealed with another porep_id, and the chain would reject its proof")
}

// checkIdentity checks the replica id, if the miner is known, and returns the
// sector's number, if that is.
func checkIdentity(req *Request, proof fil.Registered, c1 *vanilla.C1) ([]uint64, error) {
	miner, sector := req.MinerID, req.SectorNumber
	minerErr, sectorErr := merge("miner", &miner, c1.MinerID), merge("sector", &sector, c1.SectorNumber)
	if req.MinerID != nil && c1.MinerID == nil {
		sectorErr = nil // the replica id decides, and not lotus-bench's SectorNum
	}
	switch err := cmp.Or(minerErr, sectorErr); {
	case err != nil || sector == nil && miner == nil:
		return nil, err
	case sector == nil:
		return nil, errors.New("a miner id needs a sector number beside it, and this C1 output has none: give both or neither")
	case miner != nil && statement.ReplicaID(proof, *miner, *sector, c1.Ticket, c1.CommD) != c1.ReplicaID:
		return nil, fmt.Errorf("the C1 output's replica id is not that of miner %d, sector %d and seal proof %d, with its ticket and comm_d: check the miner id and the sector number",
			*miner, *sector, proof.Number)
	}
	return []uint64{*sector}, nil
}

// A sealChecker checks the challenges of one sector.
type sealChecker struct {
	replicaID           fr.Element
	graph               *statement.Graph
	treeD, treeC, treeR tree
}

func checkSeal(ctx context.Context, claim *statement.Seal, partitions [][]vanilla.SealChallenge) error {
	if want := claim.Proof.Partitions(1); len(partitions) != want {
		return fmt.Errorf("has %d partitions, but %v has %d", len(partitions), claim.Proof, want)
	}
	if claim.Seed == [32]byte{} {
		return errors.New("the seed is all zeros")
	}
	if err := claim.CheckCommitments(); err != nil {
		return err
	}
	sound, err := climbSeal(ctx, partitions)
	if err != nil {
		return err
	}
	first := &partitions[0][0]
	checker := sealChecker{
		replicaID: claim.ReplicaID,
		graph:     statement.NewGraph(claim.Proof),
		treeD:     tree{sound, claim.CommD, "comm_d"},
		treeC:     tree{sound, first.Column.Proof.Root, "the first challenge's comm_c"},
		treeR:     tree{sound, first.Replica.Root, "the first challenge's comm_r_last"},
	}
	nodes := make([][]uint64, len(partitions))
	for k := range nodes {
		nodes[k] = claim.Challenges(k)
	}
	err = checkChallenges(ctx, len(partitions), len(nodes[0]), func(k, i int) error {
		return checker.check(&partitions[k][i], nodes[k][i])
	})
	if err == nil && vanilla.CommR(checker.treeC.root, checker.treeR.root) != claim.CommR {
		return errors.New("comm_r is not the hash of the paths' comm_c and comm_r_last")
	}
	return err
}

func climbSeal(ctx context.Context, partitions [][]vanilla.SealChallenge) (soundPaths, error) {
	var data, others []*vanilla.MerkleProof
	for _, challenges := range partitions {
		for i := range challenges {
			c := &challenges[i]
			data, others = append(data, &c.Data), append(others, &c.Replica, &c.Column.Proof)
			for j := range c.Parents {
				others = append(others, &c.Parents[j].Proof)
			}
		}
	}
	sound := soundPaths{}
	return sound, cmp.Or(sound.climb(ctx, vanilla.SHA256, data), sound.climb(ctx, vanilla.Poseidon, others))
}

// columnHashes returns the hashes of the parents' labels, and last that of the node's own.
func columnHashes(c *vanilla.SealChallenge) []fr.Element {
	var labels []fr.Element
	for i := range c.Parents {
		labels = append(labels, c.Parents[i].Labels...)
	}
	hashes := make([]fr.Element, len(c.Parents)+1)
	vanilla.Poseidon.HashAll(hashes, append(labels, c.Column.Labels...))
	return hashes
}

func (s *sealChecker) check(c *vanilla.SealChallenge, node uint64) error {
	const hint = "the registered proof, the seed, comm_r and the replica id"
	hashes := columnHashes(c)
	err := cmp.Or(
		in("comm_d_proofs", s.treeD.check(&c.Data, node, hint)),
		in("comm_r_last_proof", s.treeR.check(&c.Replica, node, hint)),
		in("c_x", s.checkColumn(&c.Column, hashes[len(c.Parents)], node)),
	)
	if err != nil {
		return err
	}
	for i, parent := range s.graph.Parents(node) {
		if err := s.checkColumn(&c.Parents[i], hashes[i], parent); err != nil {
			return in(vanilla.ParentName(i), err)
		}
	}
	for i, label := range c.Column.Labels {
		if c.Label(s.replicaID, i+1, node) != label {
			return fmt.Errorf("the label of node %d in layer %d is not the hash of its parents' labels: seal the sector again", node, i+1)
		}
	}
	key := c.Column.Labels[len(c.Column.Labels)-1]
	if !key.Add(&key, &c.Data.Leaf).Equal(&c.Replica.Leaf) {
		return fmt.Errorf("node %d of the replica is not its data plus its last label: seal the sector again", node)
	}
	return nil
}

func (s *sealChecker) checkColumn(c *vanilla.Column, hash fr.Element, node uint64) error {
	if err := s.treeC.check(&c.Proof, node, "the registered proof"); err != nil {
		return err
	}
	if hash != c.Proof.Leaf {
		return errors.New("the column's labels do not hash to its Merkle path's leaf")
	}
	return nil
}
