package gpu

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A pass over a slow disk outlasts its jobs' own kernels, so they all end with it. The next job then starts
// a pass alone, just before their successors arrive. So a pass that has barely begun starts again if it can
// serve more jobs.

// RegroupShare bounds that: a pass may start again for 1/RegroupShare of the time that the pass before took.
const RegroupShare = 8

var errRegroup = errors.New("more jobs can join")

// beginPass and endPass need the lock.
func (s *enqueuedRuns) beginPass() {
	if s.passBegan.IsZero() {
		s.passBegan = time.Now()
	}
}

func (s *enqueuedRuns) endPass() {
	if !s.passBegan.IsZero() {
		s.lastPass, s.passBegan = time.Since(s.passBegan), time.Time{}
	}
}

// advanceOrRegroup is advance until ctx ends. It drops the pass if it is to start again.
func (r *run) advanceOrRegroup(ctx context.Context, p *pass, singleBuffer bool) error {
	err := r.advance(p, func() error {
		if ctx.Err() == nil && r.shouldRegroup(p) {
			return errRegroup
		}
		return context.Cause(ctx)
	}, singleBuffer)
	if errors.Is(err, errRegroup) {
		r.key.device.regroups.Add(1)
		r.key.workspace.dropPass()
		return nil
	}
	return err
}

func (r *run) shouldRegroup(p *pass) bool {
	s := &r.key.enqueued
	s.Lock()
	defer s.Unlock()
	if r.pass != p || time.Since(s.passBegan) >= s.lastPass/RegroupShare {
		return false
	}
	group := s.nextGroup(r, p, false)
	// A member that was left out would wait for the new pass, and then need one of its own.
	return len(group) > len(p.members) && !slices.ContainsFunc(p.members, func(m *run) bool { return m != nil && !slices.Contains(group, m) })
}
