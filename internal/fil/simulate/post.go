package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

func addPoSt(ctx context.Context, req *task.Request, spec Spec) error {
	claim, err := postStatement(spec)
	if err != nil {
		return err
	}
	req.Randomness = claim.Randomness[:]
	if spec.Proof.Kind == fil.WindowPoSt && spec.Proof.Partitions(len(claim.Sectors)) == 1 {
		req.Partition = &spec.Partition
	}
	req.Payloads = make([][]byte, len(claim.Sectors))
	return parallel.Chunks(ctx, len(claim.Sectors), 1, func(i, _ int) error {
		sector := vanilla.PoStSector{Number: claim.Sectors[i].Number}
		random, nodes := spec.source(sector.Number), claim.Challenges(i)
		replica, err := sparseTree(ctx, spec.Proof.Size, random, nodes, randomLeaves(random))
		if err != nil {
			return err
		}
		sector.CommC, sector.CommRLast = random.sub("comm_c").at(0, 0), replica.root()
		sector.CommR = vanilla.CommR(sector.CommC, sector.CommRLast)
		for _, node := range nodes {
			sector.Paths = append(sector.Paths, replica.open(node))
		}
		req.Payloads[i] = sector.Bincode(spec.Proof.Size)
		return nil
	})
}

// postStatement returns the statement without its commitments, on which no
// challenge depends.
func postStatement(spec Spec) (*statement.PoSt, error) {
	count, partition := 1, 0
	if spec.Proof.Kind == fil.WindowPoSt {
		count, partition = cmp.Or(spec.Sectors, spec.Proof.PoSt().Sectors), spec.Partition
	}
	switch {
	case count < 1 || count > vanilla.MaxProofs:
		return nil, fmt.Errorf("cannot simulate %d sectors: choose 1 to %d", count, vanilla.MaxProofs)
	case spec.SectorNumber > math.MaxUint64-uint64(count):
		return nil, fmt.Errorf("cannot number %d sectors from %d up", count, spec.SectorNumber)
	case partition < 0 || partition > 0 && spec.Proof.Partitions(count) > 1:
		return nil, fmt.Errorf("cannot simulate %d sectors as partition %d: a partition holds %d and they count from 0",
			count, partition, spec.Proof.PoSt().Sectors)
	}
	claim := &statement.PoSt{Proof: spec.Proof, FirstPartition: uint64(partition), Sectors: make([]statement.Sector, count)}
	for i := range claim.Sectors {
		claim.Sectors[i].Number = spec.SectorNumber + uint64(i)
	}
	if spec.Randomness == nil {
		claim.Randomness = spec.source(0).sub("randomness")
		return claim, nil
	}
	var err error
	claim.Randomness, err = statement.Randomness(spec.Randomness)
	return claim, err
}
