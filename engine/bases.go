package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// basisSums offloads to the cards the MSMs over a key's Bases that one Assign asks for, such as gnark's
// commitments. They take no worker and no semaphore. A wrong result would be part of the witness and fail
// every attempt in the same way, which looks like a bad key. So the results are recorded, and the CPU
// checks them when a proof fails.
type basisSums struct {
	e         *Engine
	partition *partition
	buffer    *buffer
	made      []basisSum // the engine's mutex guards it
}

type basisSum struct {
	basis        int
	scalars, sum []byte
	card         *card
}

var errWrongSum = errors.New("its sum for a commitment was wrong")

// offload is a multiexp.Offload. It takes the mutex.
func (s *basisSums) offload(ctx context.Context, points, scalars []byte) (sum []byte) {
	e, p := s.e, s.partition
	basis := slices.IndexFunc(p.job.key.opened.Bases, func(b []byte) bool { return len(b) > 0 && len(b) == len(points) && &b[0] == &points[0] })
	ended := make(chan struct{})
	end := sync.OnceFunc(func() { close(ended) })
	e.update(func() {
		s.made = slices.DeleteFunc(s.made, func(made basisSum) bool { return made.basis == basis })
		if kc := s.chooseCopy(); kc != nil && basis >= 0 {
			s.start(ctx, kc, basis, scalars, func(got []byte) {
				sum = got
				end()
			})
		} else {
			end()
		}
	})
	<-ended
	return sum
}

// chooseCopy returns the least busy copy of the key that can compute the MSM, or nil.
func (s *basisSums) chooseCopy() (best *keyCopy) {
	p := s.partition
	if p.job.ended || p.sumsOnCPU {
		return nil
	}
	for _, kc := range p.job.key.copies {
		if !kc.isReady() || !p.job.mayUse(kc.card) {
			continue
		}
		if _, ok := kc.loaded.(backend.BasisSummer); ok && (best == nil || kc.attempts < best.attempts) {
			best = kc
		}
	}
	return best
}

// start calls done once, under the mutex, with the sum or with nil.
func (s *basisSums) start(ctx context.Context, kc *keyCopy, basis int, scalars []byte, done func([]byte)) {
	e, summer, hung := s.e, kc.loaded.(backend.BasisSummer), false
	onHang := func() {
		hung = true
		done(nil)
	}
	e.spawnUsing(kc, s.buffer, onHang, func() commit {
		sum, err := summer.SumBasis(ctx, basis, scalars)
		return func() {
			switch {
			case hung:
				return
			case err == nil:
				s.made = append(s.made, basisSum{basis, scalars, bytes.Clone(sum), kc.card})
			case ctx.Err() == nil && !errors.Is(err, device.ErrNoRoom):
				e.cfg.Logger.Warn("summing a commitment on the CPU", "job", s.partition.job.ID, "device", kc.card.info.Ordinal, "error", err)
				e.recordFailure(kc.card, err)
			}
			done(sum)
		}
	})
}

// wrongCard returns a card whose sum differs from the CPU's, or nil. It runs without the mutex, after Assign.
func (s *basisSums) wrongCard(ctx context.Context) *card {
	for _, made := range s.made {
		key := s.partition.job.key.opened
		want, err := frontend.MultiExp(ctx, key.Curve, key.Bases[made.basis], made.scalars, 0)
		if err == nil && !bytes.Equal(want, made.sum) {
			return made.card
		}
	}
	return nil
}

// assignAgain schedules a new synthesis for a partition whose witness was wrong although its input was not.
func (e *Engine) assignAgain(p *partition, cause error) {
	e.cfg.Logger.Info("assigning a witness again", "job", p.job.ID, "partition", p.index, "reason", cause)
	p.job.retried = true
	e.resynthesize(p)
}
