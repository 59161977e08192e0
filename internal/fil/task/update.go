package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

func parseUpdate(ctx context.Context, req *Request) (*Task, error) {
	proofs, size, err := readPartitions(ctx, req.Payloads)
	if err != nil {
		return nil, err
	}
	candidates, err := req.candidates(size)
	if err != nil {
		return nil, err
	}
	if want := size.Snap().Partitions; len(proofs) != want {
		return nil, fmt.Errorf("the update of a %v sector takes %d vanilla proofs, one for each partition, not %d", size, want, len(proofs))
	}
	sound, err := climbUpdate(ctx, proofs)
	if err != nil {
		return nil, err
	}
	checker := newUpdateChecker(size, &proofs[0], sound)
	if err := checker.checkAll(ctx, proofs); err != nil {
		return nil, err
	}
	claim := checker.claim
	err = cmp.Or(
		checkCommitment("comm_r_old", fil.Sealed(), req.CommROld, claim.CommROld),
		checkCommitment("comm_r_new", fil.Sealed(), req.CommRNew, claim.CommRNew),
		checkCommitment("comm_d_new", fil.Unsealed(), req.CommDNew, claim.CommDNew),
	)
	if err != nil {
		return nil, err
	}
	t := &Task{Proof: candidates[0], Inputs: claim.Inputs()}
	if req.SectorNumber != nil {
		t.Sectors = []uint64{*req.SectorNumber}
	}
	for k, proof := range proofs {
		partition := &vanilla.SnapPartition{Index: k, CommROld: claim.CommROld, CommDNew: claim.CommDNew, CommRNew: claim.CommRNew, SnapProof: proof}
		t.Definitions = append(t.Definitions, circuits.Snap(size, partition))
	}
	return t, nil
}

// readPartitions decodes the payloads, which must be of one sector size.
func readPartitions(ctx context.Context, payloads [][]byte) ([]vanilla.SnapProof, fil.SectorSize, error) {
	if most := fil.Size64GiB.Snap().Partitions; len(payloads) > most {
		return nil, 0, fmt.Errorf("an update takes at most %d vanilla proofs, not %d", most, len(payloads))
	}
	proofs, sizes := make([]vanilla.SnapProof, len(payloads)), make([]fil.SectorSize, len(payloads))
	results, err := parallel.Each(ctx, len(payloads), func(k int) (err error) {
		proofs[k], sizes[k], err = vanilla.ReadSnapProof(payloads[k])
		return in(fmt.Sprintf("partition %d", k), err)
	})
	if err := cmp.Or(err, cmp.Or(results...)); err != nil {
		return nil, 0, err
	}
	for k, size := range sizes {
		if size != sizes[0] {
			return nil, 0, fmt.Errorf("partition %d is of a %v sector, but partition 0 of a %v one", k, size, sizes[0])
		}
	}
	return proofs, sizes[0], nil
}

// checkCommitment compares a commitment, if it was given, with the proofs' own.
func checkCommitment(name string, kind fil.CommitmentKind, given []byte, proved fr.Element) error {
	if given == nil {
		return nil
	}
	commitment, err := kind.FromBytes(given)
	if err == nil && commitment != proved {
		err = fmt.Errorf("is %s, but the vanilla proofs are for %s: check the commitments and their order", kind.CID(commitment), kind.CID(proved))
	}
	return in(name, err)
}

func climbUpdate(ctx context.Context, proofs []vanilla.SnapProof) (soundPaths, error) {
	var data, replicas []*vanilla.MerkleProof
	for _, p := range proofs {
		for i := range p.Challenges {
			c := &p.Challenges[i]
			data, replicas = append(data, &c.NewData), append(replicas, &c.OldReplica, &c.NewReplica)
		}
	}
	sound := soundPaths{}
	return sound, cmp.Or(sound.climb(ctx, vanilla.SHA256, data), sound.climb(ctx, vanilla.Poseidon, replicas))
}

// An updateChecker checks an update's partitions against the roots of the first.
type updateChecker struct {
	claim                           statement.Update
	commC                           fr.Element
	oldReplica, newData, newReplica tree
}

func newUpdateChecker(size fil.SectorSize, first *vanilla.SnapProof, sound soundPaths) *updateChecker {
	const rootName = "the one in partition 0's first challenge"
	c := &first.Challenges[0]
	return &updateChecker{
		claim: statement.Update{
			Size:     size,
			CommROld: vanilla.CommR(first.CommC, c.OldReplica.Root),
			CommDNew: c.NewData.Root,
			CommRNew: vanilla.CommR(first.CommC, c.NewReplica.Root),
		},
		commC:      first.CommC,
		oldReplica: tree{sound, c.OldReplica.Root, rootName},
		newData:    tree{sound, c.NewData.Root, rootName},
		newReplica: tree{sound, c.NewReplica.Root, rootName},
	}
}

func (u *updateChecker) checkAll(ctx context.Context, proofs []vanilla.SnapProof) error {
	nodes := make([][]uint64, len(proofs))
	for k := range nodes {
		nodes[k] = u.claim.Challenges(k)
	}
	return checkChallenges(ctx, len(proofs), len(nodes[0]), func(k, i int) error {
		err := u.checkChallenge(&proofs[k].Challenges[i], nodes[k][i])
		if err == nil && i == 0 {
			return u.checkPartition(&proofs[k])
		}
		return err
	})
}

func (u *updateChecker) checkChallenge(c *vanilla.SnapChallenge, node uint64) error {
	const hint = "comm_c and the order of the partitions"
	err := cmp.Or(
		in("proof_r_new", u.newReplica.check(&c.NewReplica, node, hint)),
		in("proof_r_old", u.oldReplica.check(&c.OldReplica, node, hint)),
		in("proof_d_new", u.newData.check(&c.NewData, node, hint)),
	)
	if err == nil && statement.Encode(c.OldReplica.Leaf, c.NewData.Leaf, u.claim.Rho(node)) != c.NewReplica.Leaf {
		return fmt.Errorf("node %d of the new replica does not encode the new data: encode the update again", node)
	}
	return err
}

// checkPartition checks what the challenges of a partition share. The circuit
// reaches comm_d_new from the apex leaves by the top of the first challenge's path.
func (u *updateChecker) checkPartition(p *vanilla.SnapProof) error {
	if p.CommC != u.commC {
		return errors.New("comm_c is not the one in partition 0")
	}
	row := slices.Clone(p.ApexLeaves)
	for ; len(row) > 1; row = row[:len(row)/2] {
		vanilla.SHA256.HashAll(row[:len(row)/2], row)
	}
	path := p.Challenges[0].NewData.Path
	aboveApex := vanilla.MerkleProof{Leaf: row[0], Path: path[len(path)-u.claim.Size.Snap().PartitionBits():]}
	if vanilla.SHA256.Climb(&aboveApex)[0] != u.claim.CommDNew {
		return errors.New("the apex leaves do not lead to comm_d_new")
	}
	return nil
}
