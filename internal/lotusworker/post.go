package lotusworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

// maxPoStSectors is above the largest partition, of 2,349.
const maxPoStSectors = 4096

// errHandOver marks a PoSt that this worker cannot make, and another may.
var errHandOver = errors.New("leaving it to Lotus's other workers")

// postLimits say how long a PoSt may wait. Lotus's calls have no deadline, and it mines no
// block while a WinningPoSt is out.
type postLimits struct {
	total   time.Duration
	outage  time.Duration // of the prover
	silence time.Duration // of a store
	// lastSilence, if it is longer, is for a store that has a sector's last replica.
	lastSilence time.Duration
}

// A postCall has the parameters that both PoSts share.
type postCall struct {
	proofType  abi.RegisteredPoStProof
	actor      abi.ActorID
	challenges []sectorChallenge
	randomness abi.PoStRandomness
}

func (w *worker) winningPoSt(ctx context.Context, r *role, request *rpcRequest) (any, error) {
	var c postCall
	if err := request.decodeParams(&c.proofType, &c.actor, &c.challenges, &c.randomness); err != nil {
		return nil, err
	}
	var proofs []proof.PoStProof
	bad, err := w.provePoSt(ctx, r, c, w.timing.winning, func(ctx context.Context, vanilla [][]byte) (err error) {
		proofs, err = w.Prover.GenerateWinningPoStWithVanilla(ctx, c.proofType, c.actor, c.randomness, vanilla)
		return err
	})
	if len(bad) > 0 {
		err = fmt.Errorf("sector %d: %w", bad[0].challenge.SectorNumber, bad[0].err)
		if _, cutOff := errors.AsType[*net.OpError](err); cutOff { // another host may have a way there
			err = fmt.Errorf("%w; %w", err, errHandOver)
		}
	}
	return proofs, err
}

func (w *worker) windowPoSt(ctx context.Context, r *role, request *rpcRequest) (any, error) {
	var c postCall
	var partition uint
	if err := request.decodeParams(&c.proofType, &c.actor, &c.challenges, &partition, &c.randomness); err != nil {
		return nil, err
	}
	var result windowPoStResult
	bad, err := w.provePoSt(ctx, r, c, w.timing.window, func(ctx context.Context, vanilla [][]byte) error {
		part, err := w.Prover.GenerateSinglePartitionWindowPoStWithVanilla(ctx, c.proofType, c.actor, c.randomness, vanilla, partition)
		if err == nil {
			result.PoStProofs = proof.PoStProof(*part)
		}
		return err
	})
	// Told of these, Lotus asks again without them. An error would cost the whole partition.
	for _, s := range bad {
		w.Log.Warn("skipping a sector", "sector", s.challenge.SectorNumber, "partition", partition, "error", s.err)
		result.Skipped = append(result.Skipped, abi.SectorID{Miner: c.actor, Number: s.challenge.SectorNumber})
	}
	return result, err
}

// provePoSt reads the sectors and calls prove. It returns the sectors of which no replica is
// sound, or an error that is no sector's fault, or neither.
func (w *worker) provePoSt(ctx context.Context, r *role, c postCall, limits postLimits, prove func(context.Context, [][]byte) error) (bad []*postSector, err error) {
	if len(c.challenges) == 0 || len(c.challenges) > maxPoStSectors {
		return nil, fmt.Errorf("a PoSt takes 1 to %d sectors, not %d", maxPoStSectors, len(c.challenges))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limits.total, fmt.Errorf("no proof after %v", limits.total))
	defer cancel()
	ctx, stop := w.untilOutage(ctx, limits.outage)
	defer stop()
	handOver := func(err error) error { return fmt.Errorf("%w; %w", cmp.Or(context.Cause(ctx), err), errHandOver) }

	if err := r.slots.Acquire(ctx, 1); err != nil {
		return nil, handOver(err)
	}
	defer r.slots.Release(1)

	start := time.Now()
	from := reader{w.miner, c.actor, c.proofType, limits.silence, max(limits.silence, limits.lastSilence)}
	sectors, err := from.locate(ctx, c.challenges)
	if err != nil {
		return nil, handOver(err)
	}
	// Unread sectors go to the prover as empty proofs, so that one answer names the damaged too.
	for from.read(ctx, sectors) {
		read := time.Since(start)
		vanilla := make([][]byte, len(sectors))
		for i, s := range sectors {
			vanilla[i] = s.vanilla
		}
		err := w.attempt(ctx, r, func() error { return prove(ctx, vanilla) })
		blamed, ok := errors.AsType[*filecoin.SectorsError](err)
		if err == nil {
			w.Log.Info("proved", "task", r.name, "sectors", len(sectors), "first_sector", c.challenges[0].SectorNumber,
				"reading", read.Round(time.Millisecond), "took", time.Since(start).Round(time.Millisecond))
			return nil, nil
		} else if !errors.Is(err, engine.ErrBadInput) {
			return nil, handOver(err)
		} else if !ok || blamed.Total != len(sectors) {
			if !slices.ContainsFunc(sectors, (*postSector).isBad) {
				return nil, err
			}
			break
		}
		for _, b := range blamed.Bad {
			if s := sectors[b.Index]; !s.isBad() {
				s.vanilla, s.err = nil, b.Err
			}
		}
	}
	if ctx.Err() != nil { // which failed the reads
		return nil, handOver(nil)
	}
	if i := slices.IndexFunc(sectors, func(s *postSector) bool { return s.shortage != nil && s.isBad() }); i >= 0 {
		return nil, handOver(sectors[i].shortage)
	}
	return slices.DeleteFunc(sectors, func(s *postSector) bool { return !s.isBad() }), nil
}

func (s *postSector) isBad() bool { return s.vanilla == nil }
