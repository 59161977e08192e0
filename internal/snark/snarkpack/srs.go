package snarkpack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// An SRS is the reference string: sⁱ·g and sⁱ·h for each of two secrets s. One serves
// every circuit. It is safe for concurrent use.
//
// Its file has four vectors: the two in G1, then the two in G2. Each is a big-endian
// uint32 count and that many compressed points.
type SRS struct {
	name     string
	capacity int // the most proofs that it can aggregate
	source   source
	head     points // powers 0 and 1, checked

	lock   *semaphore.Weighted // of one, so that the wait can be cancelled
	loaded points              // as many as the largest aggregate so far has needed
}

// points holds the first powers of each secret.
type points struct {
	g [2][]g1
	h [2][]g2
}

// A source fills dst with the powers of one secret, from the first on.
type source interface {
	readG1(secret, first int, dst []g1) error
	readG2(secret, first int, dst []g2) error
}

func newSRS(name string, capacity int, from source) (*SRS, error) {
	s := &SRS{name: name, capacity: capacity, source: from, lock: semaphore.NewWeighted(1)}
	if err := s.head.extend(context.Background(), from, 2, 2); err != nil {
		return nil, s.damaged(err)
	}
	for k := range 2 {
		g, h := s.head.g[k], s.head.h[k]
		if !bls12381.IsInSubGroupBatchG1(g) || !bls12381.IsInSubGroupBatchG2(h) ||
			g[0] != s.head.g[0][0] || h[0] != s.head.h[0][0] || checkRatio(g[1], h[0], g[0], h[1])() != nil {
			return nil, s.damaged(errors.New("its vectors do not start with the same powers of the same generators"))
		}
	}
	return s, nil
}

func (s *SRS) damaged(reason error) error {
	return fmt.Errorf("%w %s: it is damaged: %w; fetch it again", snark.ErrBadSRS, s.name, reason)
}

// Insecure reports whether a secret is that of Development.
func (s *SRS) Insecure() bool {
	for k, secret := range developmentSecrets() {
		if rest := minusMultiple(s.head.g[k][1], secret, s.head.g[k][0]); rest.IsInfinity() {
			return true
		}
	}
	return false
}

// CheckCapacity returns an error if the SRS is too short to aggregate n proofs.
func (s *SRS) CheckCapacity(n int) error {
	if Padded(n) > s.capacity {
		return fmt.Errorf("%w %s: it serves up to %d proofs, and there are %d: use a longer one, or fewer proofs", snark.ErrBadSRS, s.name, s.capacity, n)
	}
	return nil
}

// load returns at least the 2n powers in G1 and the n in G2 that n padded proofs need.
// n must be within the capacity.
func (s *SRS) load(ctx context.Context, n int) (*points, error) {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.lock.Release(1)
	longer := s.loaded
	if err := longer.extend(ctx, s.source, 2*n, n); err != nil {
		return nil, cmp.Or(ctx.Err(), s.damaged(err))
	}
	s.loaded = longer
	return &longer, nil
}

// extend makes the vectors at least that long. It does not write to their old elements.
func (p *points) extend(ctx context.Context, from source, inG1, inG2 int) (err error) {
	for k := range 2 {
		if p.g[k], err = extended(ctx, p.g[k], inG1, k, from.readG1); err != nil {
			return err
		}
		if p.h[k], err = extended(ctx, p.h[k], inG2, k, from.readG2); err != nil {
			return err
		}
	}
	return nil
}

func extended[T any](ctx context.Context, v []T, n, secret int, read func(secret, first int, dst []T) error) ([]T, error) {
	have := len(v)
	if have >= n {
		return v, nil
	}
	v = slices.Concat(v, make([]T, n-have))
	return v, parallel.Chunks(ctx, n-have, 256, func(first, end int) error {
		return read(secret, have+first, v[have+first:have+end])
	})
}

// CheckPowers checks every point that an aggregate can use. With random weights rᵢ, the
// points of a vector are successive powers of s if Σ rᵢ·Pᵢ₊₁ = s·Σ rᵢ·Pᵢ.
func (s *SRS) CheckPowers(ctx context.Context) error {
	all, err := s.load(ctx, s.capacity)
	if err != nil {
		return err
	}
	var r fr.Element
	if _, err := r.SetRandom(); err != nil {
		return err
	}
	weights := powers(r, 2*s.capacity-1)
	for k := range 2 {
		g, h := all.g[k], all.h[k]
		var inG1 [2]g1
		var inG2 [2]g2
		for shift := range 2 {
			if err := run(ctx, []step{sum(&inG1[shift], g[shift:], weights), sum(&inG2[shift], h[shift:], weights[:s.capacity-1])}); err != nil {
				return err
			}
		}
		if !bls12381.IsInSubGroupBatchG1(g) || !bls12381.IsInSubGroupBatchG2(h) ||
			checkRatio(inG1[1], h[0], inG1[0], h[1])() != nil || checkRatio(g[0], inG2[1], g[1], inG2[0])() != nil {
			return s.damaged(errors.New("its points are not the powers of its secrets"))
		}
	}
	return nil
}
