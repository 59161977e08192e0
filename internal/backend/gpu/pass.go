package gpu

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// A pass sums the points of the bit variables for a group of runs, reading each point once. It runs on
// the side stream, beside the kernels of whichever run of its key is computing, and pauses between runs.
// A workspace holds one pass at a time. A pass that has lost the workspace is suspended, and can be
// resumed through its members.
type pass struct {
	key     *key
	urgency int
	// members[i] is subset i of msm's subsetPlan. It is nil once that run has left.
	members []*run
	queries []int
	sums    []partialSum // by query
	runner  stepList
	trace   device.Trace
}

// errStopped interrupts one half of a Compute, the run's own kernels or the pass, when the
// other has ended.
var errStopped = errors.New("stopped")

// nextPass returns the pass that r is to advance, which it starts if need be. If there is none, the
// channel is closed when there may be one.
func (r *run) nextPass(force bool) (*pass, <-chan struct{}) {
	k, ws := r.key, r.key.workspace
	if p := ws.pass; p != nil && (p.key != k || p.urgency < r.Urgency || p.hasNoMembers()) {
		ws.suspendPass()
	}
	k.enqueued.Lock()
	defer k.enqueued.Unlock()
	if ws.pass == nil {
		if i := slices.IndexFunc(k.enqueued.runs, func(m *run) bool { return m.pass != nil && m.Urgency == r.Urgency }); i >= 0 {
			ws.pass = k.enqueued.runs[i].pass.plan()
		} else if members := k.enqueued.nextGroup(r, nil, force); members != nil {
			ws.pass = newPass(members).plan()
		}
	}
	return ws.pass, k.enqueued.next()
}

func (p *pass) hasNoMembers() bool {
	p.key.enqueued.Lock()
	defer p.key.enqueued.Unlock()
	return !slices.ContainsFunc(p.members, func(m *run) bool { return m != nil })
}

// newPass needs the lock of the enqueued runs.
func newPass(members []*run) *pass {
	k := members[0].key
	k.enqueued.beginPass()
	p := &pass{key: k, urgency: members[0].Urgency, members: members, sums: newPartialSums(len(k.bits), len(members))}
	for _, m := range members {
		if m.pass = p; len(m.queries) > len(p.queries) {
			p.queries = m.queries
		}
	}
	return p
}

// plan lists the steps that the pass has left.
func (p *pass) plan() *pass {
	k, ws := p.key, p.key.workspace
	p.runner = stepList{Runner: device.Runner{Stream: k.device.side, Trace: &p.trace, Results: ws.passResults}}
	for _, query := range p.queries {
		a := &k.bits[query]
		p.runner.add(&p.sums[query], a.count, func(skip int, sums []device.Sum) []device.Step {
			return a.subsets[len(p.members)-1].Steps(&device.SubsetJob{
				Name: k.spec.Queries[query].Name + "-ones", Stream: k.device.side, Trace: &p.trace,
				Feed: newFeed(k, a, skip, ws.bitRing, ws.passUploader, &p.trace).chunk, Skip: skip, Scratch: ws.passScratch, Sums: sums,
				Subsets: func(first, count int) device.Subsets { return p.uploadBitmaps(query, first, count) },
			})
		})
	}
	return p
}

// uploadBitmaps enqueues the upload of the members' bits for a chunk of a query's points. It copies them
// first, so that a member may leave at any time. The sums of one that has left mean nothing.
func (p *pass) uploadBitmaps(query, first, count int) device.Subsets {
	k, ws, scalars := p.key, p.key.workspace, p.key.circuit.selections[query].bitScalars
	firstWord := scalars.onHost.item(first, true) / 32
	words := scalars.onHost.item(first+count-1, true)/32 + 1 - firstWord
	stride := 4 * words
	staged := ws.hostBitmaps[p.runner.Issued()%2*ws.size.bitmaps:][:len(p.members)*stride]
	for i := range len(p.members) {
		k.enqueued.Lock()
		if m := p.members[i]; m != nil {
			copy(staged[i*stride:][:stride], m.witness[k.scalars*device.ScalarBytes+4*firstWord:])
		}
		k.enqueued.Unlock()
	}
	p.trace.Upload(k.device.side, "bits", ws.bitmaps, staged)
	return device.Subsets{
		Selection: scalars.onCard, Bitmaps: ws.bitmaps, Subsets: len(p.members), StrideBytes: stride,
		First: first, Count: count, FirstWord: firstWord, Words: words,
	}
}

// advance runs a pass until its steps end or it is interrupted, and leaves the side stream idle. A pass
// that fails is dropped, so that its runs start another.
func (r *run) advance(p *pass, interrupt func() error, singleBuffer bool) error {
	d, ws := r.key.device, r.key.workspace
	p.trace.Anchor(d.side)
	interrupted, failure := runSteps(&p.runner.Runner, interrupt, singleBuffer)
	ws.passUploader.cancelReadAhead()
	if interrupted == nil && failure == nil {
		failure = p.runner.Finish()
	}
	r.passSpans = append(r.passSpans, p.trace.Spans()...)
	p.trace.Free()
	p.trace = device.Trace{}
	switch {
	case failure != nil:
		ws.dropPass()
		return d.classifyStep(failure)
	case interrupted == nil:
		if ws.pass = nil; !slices.ContainsFunc(p.queries, func(query int) bool { return p.sums[query].points < p.key.bits[query].count }) {
			p.deliver(d.passes.Add(1))
		}
	}
	return interrupted
}

func (p *pass) deliver(number uint64) {
	p.key.enqueued.Lock()
	defer p.key.enqueued.Unlock()
	p.key.enqueued.endPass()
	for i, m := range p.members {
		if m == nil {
			continue
		}
		if m.pass, m.summed = nil, true; len(p.members) > 1 {
			m.passNumber = number
		}
		m.bitSums = make([]device.Sum, len(p.sums))
		for _, query := range m.queries {
			m.bitSums[query] = p.sums[query].sums[i]
		}
	}
	p.key.enqueued.notify()
}

// suspendPass takes the workspace from its pass, if there is one, whose stream must be idle.
func (w *workspace) suspendPass() {
	if w.pass != nil {
		w.pass.runner.Abandon()
		w.pass = nil
	}
}

// dropPass discards the workspace's pass, and leaves its members to join another.
func (w *workspace) dropPass() {
	p := w.pass
	w.suspendPass()
	p.key.enqueued.Lock()
	defer p.key.enqueued.Unlock()
	for _, m := range p.members {
		if m != nil {
			m.pass, m.pending = nil, false
		}
	}
	p.key.enqueued.notify()
}

// advanceInBackground advances one pass after another in a goroutine, until the returned function is
// called. That returns its failure, which also sets failed.
func (r *run) advanceInBackground(singleBuffer bool, failed *atomic.Bool) (stop func() error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan error)
	go func() {
		var err error
		for err == nil {
			p, changed := r.nextPass(false)
			if p != nil {
				err = r.advanceOrRegroup(ctx, p, singleBuffer)
				continue
			}
			select {
			case <-changed:
			case <-ctx.Done():
				err = errStopped
			}
		}
		if errors.Is(err, errStopped) {
			err = nil
		}
		failed.Store(err != nil)
		done <- err
	}()
	return func() error {
		cancel(errStopped)
		return <-done
	}
}

// finishPass completes the sums over the bit variables for a run whose own kernels have finished, or
// returns backend.ErrPending if other members will.
func (r *run) finishPass(interrupt func() error, singleBuffer bool) error {
	enqueued := &r.key.enqueued
	// Only the run that holds the workspace sets summed.
	for !r.summed {
		p, _ := r.nextPass(true)
		enqueued.Lock()
		pending := r.deferToGroup()
		enqueued.Unlock()
		if pending {
			return backend.ErrPending
		}
		if err := r.advance(p, interrupt, singleBuffer); err != nil {
			return err
		}
	}
	return nil
}
