package simulate

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// An update's challenges follow from its commitments, so all its trees are periodic.
type update struct {
	claim                           statement.Update
	commC                           fr.Element
	oldReplica, newData, newReplica *tree
}

func addUpdate(ctx context.Context, req *task.Request, spec Spec) error {
	u, err := encodeUpdate(ctx, spec.Proof.Size, spec.source(spec.SectorNumber))
	if err != nil {
		return err
	}
	for k := range spec.Proof.Partitions(1) {
		req.Payloads = append(req.Payloads, u.open(k).Bincode(spec.Proof.Size))
	}
	commROld, commRNew, commDNew := fil.Bytes(u.claim.CommROld), fil.Bytes(u.claim.CommRNew), fil.Bytes(u.claim.CommDNew)
	req.CommROld, req.CommRNew, req.CommDNew = commROld[:], commRNew[:], commDNew[:]
	return nil
}

func encodeUpdate(ctx context.Context, size fil.SectorSize, random source) (u *update, err error) {
	u = &update{claim: statement.Update{Size: size}, commC: random.sub("comm_c").at(0, 0)}
	if u.oldReplica, err = periodicTree(ctx, size, vanilla.Poseidon, randomLeaves(random.sub("replica"))); err != nil {
		return nil, err
	}
	if u.newData, err = periodicTree(ctx, size, vanilla.SHA256, randomLeaves(random.sub("data"))); err != nil {
		return nil, err
	}
	u.claim.CommROld, u.claim.CommDNew = vanilla.CommR(u.commC, u.oldReplica.root()), u.newData.root()
	u.newReplica, err = periodicTree(ctx, size, vanilla.Poseidon, func(node uint64) fr.Element {
		return statement.Encode(u.oldReplica.node(0, node), u.newData.node(0, node), u.claim.Rho(node))
	})
	if err != nil {
		return nil, err
	}
	u.claim.CommRNew = vanilla.CommR(u.commC, u.newReplica.root())
	return u, nil
}

func (u *update) open(partition int) *vanilla.SnapProof {
	shape := u.claim.Size.Snap()
	proof := &vanilla.SnapProof{CommC: u.commC}
	apexHeight := u.claim.Size.NodeBits() - shape.PartitionBits() - shape.ApexBits()
	for i := range shape.ApexLeaves {
		proof.ApexLeaves = append(proof.ApexLeaves, u.newData.node(apexHeight, uint64(partition*shape.ApexLeaves+i)))
	}
	for _, node := range u.claim.Challenges(partition) {
		proof.Challenges = append(proof.Challenges, vanilla.SnapChallenge{
			OldReplica: u.oldReplica.open(node),
			NewData:    u.newData.open(node),
			NewReplica: u.newReplica.open(node),
		})
	}
	return proof
}
