package gpu

import (
	"context"
	"slices"
	"sync"

	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
)

// enqueuedRuns are a key's runs from Enqueue to Release, in that order. The lock guards each one's
// groupState and the members of their passes, and is never held across a call to the card.
type enqueuedRuns struct {
	sync.Mutex
	runs    []*run
	changed chan struct{} // if not nil, closed by the next notify
}

// groupState is how far a run's sums of bits have come.
type groupState struct {
	// pass is nil until the run joins one, and again once that has ended or has failed.
	pass *pass
	// pending is set while the run leaves its pass to the other members.
	pending bool
	summed  bool
	bitSums []device.Sum // by query
	// passNumber is that of the pass that summed the run with others.
	passNumber uint64
	// bitUploads counts the copies of the run's bits that are under way.
	bitUploads sync.WaitGroup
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
	s.runs = slices.DeleteFunc(s.runs, func(other *run) bool { return other == r })
	if r.pass != nil {
		r.pass.members[slices.Index(r.pass.members, r)] = nil
	}
	s.notify()
	s.Unlock()
	r.bitUploads.Wait()
}

// gather returns the runs of the next pass that r is to carry on, if they are there: its own,
// or else a later one. With force, it starts with whichever are. It needs the lock.
func (s *enqueuedRuns) gather(r *run, force bool) []*run {
	waiting := slices.DeleteFunc(slices.Clone(s.runs), func(other *run) bool { return other.pass != nil || other.summed })
	members := grouping.Next(waiting, r, r.key.group, force)
	// A later pass starts early to hide its transfers. If it has none, it leaves room for another job
	// to join, and starts at the latest with its first run.
	if len(members) > 0 && members[0] != r && len(members)+members[0].JobSize <= r.key.group && r.key.holdsItsBits() {
		return nil
	}
	return members
}

// holdsItsBits reports whether a usual pass reads no points from the host. It needs the workspace.
func (k *key) holdsItsBits() bool {
	for a := range k.arrays() {
		if a.isBits && !a.unused && a.filled < a.count {
			return false
		}
	}
	return true
}

// standBy makes the run pending if another member of its pass is yet to compute, and reports
// whether it is. It needs the lock.
func (r *run) standBy() bool {
	r.pending = r.pass != nil && slices.ContainsFunc(r.pass.members, func(m *run) bool { return m != nil && m != r && !m.pending })
	return r.pending
}

func (r *run) Await(ctx context.Context) (finished bool, err error) {
	s := &r.key.enqueued
	for {
		s.Lock()
		finished, pending, changed := r.summed, r.standBy(), s.next()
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
