package task

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
)

// ParseBatch reads what the chain knows of an aggregate's sectors. An error matches
// snark.ErrBadInput, and for SnarkPack V1 also errors.ErrUnsupported.
func ParseBatch(info proof.AggregateSealVerifyProofAndInfos) (*statement.Batch, error) {
	const v1, v2 = abi.RegisteredAggregationProof_SnarkPackV1, abi.RegisteredAggregationProof_SnarkPackV2
	sealProof, err := fil.Lookup(fil.PoRep, int64(info.SealProof))
	switch {
	case err != nil:
		return nil, BadInput(in("SealProof", err))
	case info.AggregateProof == v1:
		return nil, BadInput(fmt.Errorf("%w: AggregateProof is %d, SnarkPack V1, which the chain no longer takes: set it to %d, for V2", errors.ErrUnsupported, v1, v2))
	case info.AggregateProof != v2:
		return nil, BadInput(fmt.Errorf("AggregateProof is %d, which is unknown: set it to %d, for SnarkPack V2", info.AggregateProof, v2))
	}
	if most := snarkpack.MaxProofs / sealProof.Partitions(1); len(info.Infos) == 0 || len(info.Infos) > most {
		return nil, BadInput(fmt.Errorf("there are %d sectors in Infos, and an aggregate of %v holds 1 to %d", len(info.Infos), sealProof, most))
	}
	batch := &statement.Batch{Proof: sealProof, Miner: uint64(info.Miner)}
	for i, sector := range info.Infos {
		seal, err := ParseSealInfo(sealProof, info.Miner, sector)
		if err != nil {
			return nil, BadInput(fmt.Errorf("sector %d (Infos[%d]): %w", sector.Number, i, err))
		}
		batch.Seals, batch.Numbers = append(batch.Seals, seal), append(batch.Numbers, uint64(sector.Number))
		batch.Tickets = append(batch.Tickets, [32]byte(sector.Randomness))
	}
	return batch, nil
}

// ParseSealInfo reads what the chain knows of one sealed sector. An error names the field.
func ParseSealInfo(sealProof fil.Registered, miner abi.ActorID, info proof.AggregateSealVerifyInfo) (statement.Seal, error) {
	commR, sealedErr := fil.Sealed().FromCID(info.SealedCID)
	commD, unsealedErr := fil.Unsealed().FromCID(info.UnsealedCID)
	ticket, ticketErr := bytes32(info.Randomness)
	seed, seedErr := bytes32(info.InteractiveRandomness)
	replicaID := statement.ReplicaID(sealProof, uint64(miner), uint64(info.Number), ticket, commD)
	seal := statement.Seal{Proof: sealProof, ReplicaID: replicaID, CommR: commR, CommD: commD, Seed: seed}
	return seal, cmp.Or(
		in("SealedCID", sealedErr),
		in("UnsealedCID", unsealedErr),
		in("Randomness", ticketErr),
		in("InteractiveRandomness", seedErr),
		in("SealedCID and UnsealedCID", seal.CheckCommitments()),
	)
}

func bytes32(b []byte) ([32]byte, error) {
	if len(b) != 32 {
		return [32]byte{}, fmt.Errorf("has %d bytes, not 32", len(b))
	}
	return [32]byte(b), nil
}
