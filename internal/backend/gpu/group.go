package gpu

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
)

// enqueuedRuns are a key's runs from Enqueue to Release, in that order. The lock guards each one's
// groupState and the members of their passes, and is never held across a call to the card.
type enqueuedRuns struct {
	sync.Mutex
	runs    []*run
	changed chan struct{} // if not nil, closed by the next notify
	// lastPass is how long the latest pass took, and passBegan is when the next first started, if it has.
	lastPass  time.Duration
	passBegan time.Time
}

// groupState is the progress of a run's sums over the bit variables.
type groupState struct {
	// pass is nil until the run joins one, and again once that has ended or has failed.
	pass *pass
	// pending is set while the run waits for the other members to finish its pass.
	pending bool
	summed  bool
	bitSums []device.Sum // by query
	// passNumber is that of the pass that summed the run with others.
	passNumber uint64
}

// notify and next need the lock.
func (s *enqueuedRuns) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *enqueuedRuns) next() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *enqueuedRuns) enter(r *run) {
	s.Lock()
	defer s.Unlock()
	s.runs = append(s.runs, r)
	s.notify()
}

// leave returns once no pass reads the run's witness.
func (s *enqueuedRuns) leave(r *run) {
	s.Lock()
	defer s.Unlock()
	s.runs = slices.DeleteFunc(s.runs, func(other *run) bool { return other == r })
	if r.pass != nil {
		r.pass.members[slices.Index(r.pass.members, r)] = nil
	}
	if len(s.runs) == 0 { // Any pass has been abandoned.
		s.passBegan = time.Time{}
	}
	s.notify()
}

// nextGroup is grouping.Next among the runs that have no pass, or else the given one. It needs the lock.
func (s *enqueuedRuns) nextGroup(r *run, replaced *pass, force bool) []*run {
	waiting := slices.DeleteFunc(slices.Clone(s.runs), func(other *run) bool { return other.pass != nil && other.pass != replaced || other.summed })
	return grouping.Next(waiting, r, r.key.maxGroupSize, force)
}

// deferToGroup makes the run pending if another member of its pass has yet to compute, and reports
// whether it did. It needs the lock.
func (r *run) deferToGroup() bool {
	r.pending = r.pass != nil && slices.ContainsFunc(r.pass.members, func(m *run) bool { return m != nil && m != r && !m.pending })
	return r.pending
}

func (r *run) Await(ctx context.Context) (finished bool, err error) {
	s := &r.key.enqueued
	for {
		s.Lock()
		finished, pending, changed := r.summed, r.deferToGroup(), s.next()
		s.Unlock()
		if !pending {
			return finished, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
