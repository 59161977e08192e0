package filecoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// PrivateSectorInfo is a sector as the chain knows it, and its files. After a SnapDeals update,
// SealedCID and both paths are the update's. It converts to filecoin-ffi's type of that name.
type PrivateSectorInfo struct {
	proof.SectorInfo
	CacheDirPath     string
	PoStProofType    abi.RegisteredPoStProof
	SealedSectorPath string
}

// A SectorReader has filecoin-ffi's calls that read sectors' files. It reads them in this process,
// in parallel, and checks what it reads against each sector's SealedCID. A sector whose files are
// missing, damaged, another's or too slow is named in a [*SectorsError], and delays no sector
// that is kept in other folders. A SectorReader is safe for concurrent use.
type SectorReader struct {
	// Prover makes the SNARKs: a [*Prover], or a daemon's client. Vanilla proofs need none.
	Prover API
	// Timeout is how long one sector may wait for its files. Waiting for other sectors does not
	// count. The default is two minutes, and for a WinningPoSt 25 seconds.
	Timeout time.Duration
}

const (
	// winningReadTimeout is all the time that a block has, which giving up sooner would only lose.
	winningReadTimeout = 25 * time.Second
	// partitionsAtOnce is enough to keep the next witness ready, and too few to fill a queue.
	partitionsAtOnce = 2
)

// GenerateSingleVanillaProof opens the nodes of a sector that [GeneratePoStFallbackSectorChallenges] gave.
func (r SectorReader) GenerateSingleVanillaProof(ctx context.Context, replica PrivateSectorInfo, challenges []uint64) ([]byte, error) {
	proofs, err := r.read(ctx, []PrivateSectorInfo{replica}, map[abi.SectorNumber][]uint64{replica.SectorNumber: challenges})
	if err != nil {
		return nil, err
	}
	return proofs[0], nil
}

// GenerateWinningPoSt returns a WinningPoSt, as a list of one, given the one sector that
// [GenerateWinningPoStSectorChallenge] chose. For the other arguments see
// [Prover.GenerateWinningPoStWithVanilla].
func (r SectorReader) GenerateWinningPoSt(ctx context.Context, minerID abi.ActorID, sectors []PrivateSectorInfo, randomness abi.PoStRandomness) ([]proof.PoStProof, error) {
	_, proofs, err := r.readChallenged(ctx, fil.WinningPoSt, sectors, randomness)
	if err != nil {
		return nil, err
	}
	return r.Prover.GenerateWinningPoStWithVanilla(ctx, sectors[0].PoStProofType, minerID, randomness, proofs)
}

// GenerateWindowPoSt returns a WindowPoSt of as many partitions as the sectors need, joined in a
// list of one. They may be listed in any order, and more than once.
//
// If any sector is faulty there is no proof. The result is then the numbers of all those, ascending,
// and a [*SectorsError] with the reasons. Call it again without them.
func (r SectorReader) GenerateWindowPoSt(ctx context.Context, minerID abi.ActorID, sectors []PrivateSectorInfo, randomness abi.PoStRandomness) (_ []proof.PoStProof, faulty []abi.SectorNumber, _ error) {
	registered, proofs, err := r.readChallenged(ctx, fil.WindowPoSt, sectors, randomness)
	if bad, ok := errors.AsType[*SectorsError](err); ok {
		for _, s := range bad.Bad {
			faulty = append(faulty, s.Number)
		}
		slices.Sort(faulty)
	}
	if err != nil {
		return nil, faulty, err
	}
	// One call for each partition keeps a daemon's requests at a size that it takes.
	proofType, chunks := sectors[0].PoStProofType, slices.Collect(slices.Chunk(proofs, registered.PoSt().Sectors))
	partitions := make([]PartitionProof, len(chunks))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(partitionsAtOnce)
	for i, chunk := range chunks {
		group.Go(func() error {
			part, err := r.Prover.GenerateSinglePartitionWindowPoStWithVanilla(groupCtx, proofType, minerID, randomness, chunk, uint(i))
			if err == nil {
				partitions[i] = *part
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	merged, err := r.Prover.MergeWindowPoStPartitionProofs(ctx, proofType, partitions)
	if err != nil {
		return nil, nil, err
	}
	return []proof.PoStProof{*merged}, nil, nil
}

// readChallenged returns the vanilla proofs of a PoSt, by ascending sector number.
func (r SectorReader) readChallenged(ctx context.Context, kind fil.Kind, sectors []PrivateSectorInfo, randomness abi.PoStRandomness) (fil.Registered, [][]byte, error) {
	if r.Prover == nil {
		return fil.Registered{}, nil, errors.New("the SectorReader has no Prover")
	}
	if len(sectors) == 0 {
		return fil.Registered{}, nil, task.BadInput(errors.New("there is no sector to prove"))
	}
	proofType := sectors[0].PoStProofType
	registered, err := fil.Lookup(kind, int64(proofType))
	if err != nil {
		return registered, nil, task.BadInput(err)
	}
	var numbers []abi.SectorNumber
	for _, s := range sectors {
		if s.PoStProofType != proofType {
			return registered, nil, task.BadInput(fmt.Errorf("sector %d has PoSt proof type %d, and sector %d has %d: a proof takes one",
				s.SectorNumber, s.PoStProofType, sectors[0].SectorNumber, proofType))
		}
		numbers = append(numbers, s.SectorNumber)
	}
	asked, err := GeneratePoStFallbackSectorChallenges(proofType, 0, randomness, numbers)
	if err != nil {
		return registered, nil, err
	}
	proofs, err := r.read(ctx, sectors, asked.Challenges)
	return registered, proofs, err
}

// read takes each sector's first listing, and returns the proofs by ascending number.
func (r SectorReader) read(ctx context.Context, sectors []PrivateSectorInfo, challenges map[abi.SectorNumber][]uint64) ([][]byte, error) {
	registered, err := lookupPoSt(sectors[0].PoStProofType)
	if err != nil {
		return nil, task.BadInput(err)
	}
	if r.Timeout < 0 {
		return nil, errors.New("the SectorReader's Timeout is negative")
	}
	if registered.Kind == fil.WinningPoSt {
		r.Timeout = cmp.Or(r.Timeout, winningReadTimeout)
	}
	var requests []sector.Request
	indexes := map[abi.SectorNumber]int{}
	for i, s := range sectors {
		if _, listed := indexes[s.SectorNumber]; listed {
			continue
		}
		commR, err := fil.Sealed().FromCID(s.SealedCID)
		if err != nil {
			return nil, badArgument(fmt.Sprintf("the sealed CID of sector %d", s.SectorNumber), err)
		}
		files := sector.Files{Number: uint64(s.SectorNumber), Size: registered.Size, CommR: commR, Sealed: s.SealedSectorPath, Cache: s.CacheDirPath}
		requests, indexes[s.SectorNumber] = append(requests, sector.Request{Files: files, Challenges: challenges[s.SectorNumber]}), i
	}
	slices.SortFunc(requests, func(a, b sector.Request) int { return cmp.Compare(a.Number, b.Number) })
	proofs, err := sector.Reader{Timeout: r.Timeout}.VanillaProofs(ctx, requests)
	if faulty, ok := errors.AsType[*SectorsError](err); ok { // its indexes must refer to the caller's list
		for i := range faulty.Bad {
			faulty.Bad[i].Index = indexes[faulty.Bad[i].Number]
		}
		slices.SortFunc(faulty.Bad, func(a, b BadSector) int { return a.Index - b.Index })
		faulty.Total = len(sectors)
	}
	return proofs, err
}
