package lotusworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

const (
	// readsPerStore is for one PoSt, and is lotus-worker's default for all stores together.
	readsPerStore = 32
	// maxVanilla is over ten times a WinningPoSt's vanilla proof, the largest.
	maxVanilla = 4 << 20
)

// A replica is one place to ask for a sector's vanilla proof.
type replica struct{ store, url string }

// A postSector is a challenged sector, and the state of reading it.
type postSector struct {
	challenge sectorChallenge
	untried   []replica
	vanilla   []byte
	err       error // why there is no vanilla proof
	shortage  error // of this host, if that kept it from asking a replica
}

// A reader has a PoSt's vanilla proofs made by the Lotus processes that hold the sectors.
type reader struct {
	miner     *miner
	actor     abi.ActorID
	proofType abi.RegisteredPoStProof
	// silence is how long a store may answer none of its reads. Then the rest fail at once, so
	// a mount that hangs costs that time and its own sectors, and a slow disk costs no sector.
	// lastSilence takes its place where no other replica is left to try.
	silence, lastSilence time.Duration
}

// locate asks the miner's index for each sector's replicas. An error is no sector's fault.
func (r *reader) locate(ctx context.Context, challenges []sectorChallenge) ([]*postSector, error) {
	sectors := make([]*postSector, len(challenges))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsPerStore)
	for i, challenge := range challenges {
		s := &postSector{challenge: challenge, err: errors.New("no storage path has its files")}
		sectors[i] = s
		group.Go(func() error {
			files := fileSealed | fileCache
			if challenge.Update {
				files = fileUpdate | fileUpdateCache
			}
			var stores []sectorStore
			err := r.miner.call(ctx, &stores, "StorageFindSector", abi.SectorID{Miner: r.actor, Number: challenge.SectorNumber}, files, 0, false)
			slices.SortStableFunc(stores, func(a, b sectorStore) int { return cmp.Compare(b.Weight, a.Weight) })
			for _, store := range stores {
				for _, url := range store.BaseURLs {
					s.untried = append(s.untried, replica{store.ID, url})
				}
			}
			return err
		})
	}
	return sectors, group.Wait()
}

// read tries the replicas of each sector that has no vanilla proof, until one answers. It
// reports whether any sector gained one.
func (r *reader) read(ctx context.Context, sectors []*postSector) (gained bool) {
	for ctx.Err() == nil {
		batches := map[replica][]*postSector{}
		for _, s := range sectors {
			if s.vanilla == nil && len(s.untried) > 0 {
				batches[s.untried[0]] = append(batches[s.untried[0]], s)
				s.untried = s.untried[1:]
			}
		}
		if len(batches) == 0 {
			break
		}
		var wait sync.WaitGroup
		for from, batch := range batches {
			wait.Go(func() { r.readFrom(ctx, from, batch) })
		}
		wait.Wait()
		for _, batch := range batches {
			gained = gained || slices.ContainsFunc(batch, func(s *postSector) bool { return s.vanilla != nil })
		}
	}
	return gained
}

func (r *reader) readFrom(ctx context.Context, from replica, batch []*postSector) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := r.silence
	if slices.ContainsFunc(batch, func(s *postSector) bool { return len(s.untried) == 0 }) {
		silence = r.lastSilence
	}
	watchdog := time.AfterFunc(silence, func() { giveUp(fmt.Errorf("no answer for %v", silence)) })
	defer watchdog.Stop()
	var group errgroup.Group
	group.SetLimit(readsPerStore)
	for _, s := range batch {
		group.Go(func() error {
			vanilla, err := r.readOne(ctx, from, s.challenge)
			if hostmem.IsShortage(err) {
				s.shortage = hostmem.Shortage{Cause: err}
			}
			if err != nil {
				s.err = fmt.Errorf("storage path %s: %w", from.store, cmp.Or(context.Cause(ctx), err))
			} else {
				s.vanilla, s.err = vanilla, nil
			}
			watchdog.Reset(silence)
			return nil
		})
	}
	_ = group.Wait()
}

func (r *reader) readOne(ctx context.Context, from replica, challenge sectorChallenge) ([]byte, error) {
	base, err := r.miner.storeURL(from.url)
	if err != nil {
		return nil, err
	}
	vanilla, err := r.miner.post(ctx, base.JoinPath("vanilla", "single"), vanillaRequest{r.actor, challenge, r.proofType}, maxVanilla)
	if err == nil && len(vanilla) == 0 {
		err = errors.New("the vanilla proof is empty")
	}
	return vanilla, err
}

// unreachableStores returns an error for each storage path that no URL leads to from this
// host, and the number of all paths.
func (m *miner) unreachableStores(ctx context.Context) (faults []error, total int, err error) {
	var index map[string][]struct{}
	if err := m.call(ctx, &index, "StorageList"); err != nil {
		return nil, 0, err
	}
	ids := slices.Sorted(maps.Keys(index))
	faults = make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(readsPerStore)
	for i, id := range ids {
		group.Go(func() error {
			var info struct{ URLs []string }
			if err := m.call(ctx, &info, "StorageInfo", id); err != nil {
				return err
			}
			for _, declared := range info.URLs {
				url, err := m.storeURL(declared)
				if err == nil {
					_, err = probe(ctx, url)
				}
				if err == nil {
					faults[i] = nil
					break
				}
				faults[i] = fmt.Errorf("storage path %s at %s: %w", id, declared, err)
			}
			return nil
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(faults, func(fault error) bool { return fault == nil }), len(ids), err
}
