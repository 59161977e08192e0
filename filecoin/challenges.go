package filecoin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// GenerateWinningPoStSectorChallenge returns, as a list of one, the index of the sector
// that a WinningPoSt must prove among the miner's eligible sectors.
//
// As with filecoin-ffi, the caller must have cleared the top two bits of the last byte
// of randomness.
func GenerateWinningPoStSectorChallenge(proofType abi.RegisteredPoStProof, minerID abi.ActorID, randomness abi.PoStRandomness, eligibleSectorsLen uint64) ([]uint64, error) {
	_, proofErr := fil.Lookup(fil.WinningPoSt, int64(proofType))
	seed, seedErr := statement.Randomness(randomness)
	if err := cmp.Or(proofErr, seedErr); err != nil {
		return nil, task.BadInput(err)
	}
	if eligibleSectorsLen == 0 {
		return nil, task.BadInput(errors.New("there is no eligible sector"))
	}
	return []uint64{statement.WinningSector(uint64(minerID), seed, eligibleSectorsLen)}, nil
}

// FallbackChallenges are the nodes that each sector's vanilla proof must open. They
// convert to filecoin-ffi's and Lotus's types of that name.
type FallbackChallenges struct {
	Sectors    []abi.SectorNumber // ascending, and each once
	Challenges map[abi.SectorNumber][]uint64
}

// GeneratePoStFallbackSectorChallenges returns the challenges of a WindowPoSt's sectors, or
// of a WinningPoSt's one sector. The miner id plays no part.
//
// With registered proofs 5 to 9 a sector's challenges depend on its position in the whole
// proof, so give the sectors of all its partitions. They take the positions that the chain's
// verifier gives them: by ascending number, and each once, however they are listed.
func GeneratePoStFallbackSectorChallenges(proofType abi.RegisteredPoStProof, _ abi.ActorID, randomness abi.PoStRandomness, sectors []abi.SectorNumber) (*FallbackChallenges, error) {
	proof, proofErr := lookupPoSt(proofType)
	seed, seedErr := statement.Randomness(randomness)
	sectors = slices.Compact(slices.Sorted(slices.Values(sectors)))
	switch err := cmp.Or(proofErr, seedErr); {
	case err != nil:
		return nil, task.BadInput(err)
	case len(sectors) == 0:
		return nil, task.BadInput(errors.New("there is no sector to challenge"))
	case proof.Kind == fil.WinningPoSt && len(sectors) != 1:
		return nil, task.BadInput(fmt.Errorf("a WinningPoSt challenges one sector, not %d", len(sectors)))
	}
	claim := statement.PoSt{Proof: proof, Randomness: seed}
	result := &FallbackChallenges{Sectors: sectors, Challenges: make(map[abi.SectorNumber][]uint64, len(sectors))}
	for i, number := range sectors {
		claim.Sectors = append(claim.Sectors, statement.Sector{Number: uint64(number)})
		result.Challenges[number] = claim.Challenges(i)
	}
	return result, nil
}

// lookupPoSt finds a proof of either kind of PoSt, which share one numbering.
func lookupPoSt(proofType abi.RegisteredPoStProof) (fil.Registered, error) {
	for _, kind := range []fil.Kind{fil.WinningPoSt, fil.WindowPoSt} {
		if proof, err := fil.Lookup(kind, int64(proofType)); err == nil {
			return proof, nil
		}
	}
	return fil.Registered{}, fmt.Errorf("registered proof %d is that of neither a WinningPoSt nor a WindowPoSt", proofType)
}
