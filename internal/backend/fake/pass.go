package fake

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
)

// A pass is the batches that a group of runs share. Each run does its part after its own
// kernels, and the last finishes it. The device's mutex guards it.
type pass struct {
	number  uint64 // zero for a lone run
	members []*run // not released
	left    int    // batches
	corrupt bool
	changed chan struct{}
}

func (p *pass) notify() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// formGroup gives r a pass if it has none, once its whole group is enqueued or force is set. It needs the mutex.
func (r *run) formGroup(force bool) {
	k := r.key
	if r.pass != nil {
		return
	}
	members := grouping.Next(slices.DeleteFunc(slices.Clone(k.runs), func(other *run) bool { return other.pass != nil }), r, k.costs.Group, force)
	if members == nil {
		return
	}
	stats := &k.device.stats
	stats.Passes++
	stats.LargestGroup = max(stats.LargestGroup, len(members))
	p := &pass{members: members, left: k.passBatches(), changed: make(chan struct{})}
	if len(members) > 1 {
		p.number = uint64(stats.Passes)
	}
	for _, member := range members {
		member.pass = p
	}
}

func (k *key) passBatches() int { return max(1, k.costs.PassBatches) }

// advancePass does the run's part of its pass, and finishes the group if it is the last.
func (r *run) advancePass(ctx context.Context, opts backend.ComputeOptions) error {
	d := r.key.device
	var part int
	d.locked(func() {
		r.formGroup(true)
		toCome := slices.DeleteFunc(slices.Clone(r.pass.members), func(other *run) bool { return other.computed })
		part = r.pass.left / (len(toCome) + 1)
	})
	for i := range part {
		if opts.Preempt != nil && opts.Preempt() && i > 0 {
			return backend.ErrPreempted
		}
		if err := r.passBatch(ctx); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	defer r.pass.notify()
	if r.pass.left > 0 {
		r.pending = true
		r.freeSlot()
		return backend.ErrPending
	}
	for _, member := range r.pass.members {
		member.finished = member.finished || member.pending || member == r
	}
	return nil
}

func (r *run) passBatch(ctx context.Context) error {
	d, start := r.key.device, time.Now()
	if err := ctx.Err(); err != nil {
		return err
	}
	err := d.inject(PassBatch)
	if err == nil && r.Pass() != 0 {
		err = d.inject(SharedBatch)
	}
	if err != nil && !errors.Is(err, ErrCorrupt) {
		d.locked(func() { r.pass.left = r.key.passBatches() })
		return err
	}
	time.Sleep(r.key.costs.Batch)
	r.spans = append(r.spans, device.Span{Kind: device.KernelSpan, Name: "bits", Start: start, End: time.Now()})
	d.locked(func() {
		r.pass.left--
		r.pass.corrupt = r.pass.corrupt || err != nil
	})
	return nil
}

func (r *run) Await(ctx context.Context) (finished bool, err error) {
	d := r.key.device
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.require(r.pending, "a run that is not pending waited"); !r.pending {
		return r.finished, nil
	}
	for !r.finished && slices.ContainsFunc(r.pass.members, func(other *run) bool { return !other.pending }) {
		changed := r.pass.changed
		d.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		d.mu.Lock()
		if err != nil {
			return false, err
		}
	}
	r.pending = false
	return r.finished, nil
}

func (r *run) Pass() (number uint64) {
	r.key.device.locked(func() {
		if r.pass != nil {
			number = r.pass.number
		}
	})
	return number
}

// leavePass needs the mutex.
func (r *run) leavePass() {
	if p := r.pass; p != nil {
		p.members = slices.DeleteFunc(p.members, func(other *run) bool { return other == r })
		p.notify()
	}
}
