package gpu

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// A pass sums the points of bits for a group of runs, reading each point once. It runs on the
// side stream, beside the kernels of whichever run of its key is computing, and rests in between.
// A workspace has one at a time.
type pass struct {
	key     *key
	urgency int
	// members has a place for each bit of a digit, which is nil once its run has left.
	members []*run
	sums    [][]device.Sum // by query and member
	runner  device.Runner
	trace   device.Trace
}

// errStopped interrupts one half of a Compute, the run's own kernels or the pass, when the
// other has ended.
var errStopped = errors.New("stopped")

// nextPass returns the pass that r is to carry on, which it starts if need be. If there is none,
// the channel is closed when there may be one.
func (r *run) nextPass(force bool) (*pass, <-chan struct{}) {
	k, ws := r.key, r.key.workspace
	if p := ws.pass; p != nil && (p.key != k || p.urgency < r.Urgency || p.isDeserted()) {
		ws.dropPass()
	}
	k.staged.Lock()
	defer k.staged.Unlock()
	if ws.pass == nil {
		if members := k.staged.gather(r, force); members != nil {
			ws.pass = newPass(members)
		}
	}
	return ws.pass, k.staged.next()
}

func (p *pass) isDeserted() bool {
	p.key.staged.Lock()
	defer p.key.staged.Unlock()
	return !slices.ContainsFunc(p.members, func(m *run) bool { return m != nil })
}

// newPass needs the lock of the staged runs.
func newPass(members []*run) *pass {
	k := members[0].key
	p := &pass{key: k, urgency: members[0].Urgency, members: members, sums: make([][]device.Sum, len(k.bits))}
	queries, ws := members[0].queries, k.workspace
	for _, m := range members {
		if m.pass = p; len(m.queries) > len(queries) {
			queries = m.queries
		}
	}
	p.runner = device.Runner{Stream: k.device.side, Trace: &p.trace, Results: ws.passResults}
	p.runner.Steps = []device.Step{{Await: p.uploadBitmaps, Issue: func() {}}}
	for _, query := range queries {
		a, scalars := &k.bits[query], k.circuit.selections[query].bitScalars
		p.sums[query] = make([]device.Sum, len(members))
		f := &feed{key: k, array: a, ring: ws.bitRing, uploader: ws.passUploader, trace: &p.trace}
		p.runner.Steps = append(p.runner.Steps, a.subsets.Steps(&device.SubsetJob{
			Name: k.spec.Queries[query].Name + "-ones", Stream: k.device.side, Trace: &p.trace,
			Feed: f.chunk, Scratch: ws.passScratch, Sums: p.sums[query],
			Subsets: func(first, count int) device.Subsets {
				firstWord := scalars.onHost.item(first, true) / 32
				return device.Subsets{
					Selection: scalars.onCard, Bitmaps: ws.bitmaps, Subsets: len(members), StrideBytes: k.bitmapBytes(),
					First: first, Count: count, FirstWord: firstWord, Words: scalars.onHost.item(first+count-1, true)/32 + 1 - firstWord,
				}
			},
		})...)
	}
	return p
}

// uploadBitmaps copies the members' bits, after which a member may leave at any time.
func (p *pass) uploadBitmaps(func() error) error {
	k, side := p.key, p.key.device.side
	k.staged.Lock()
	members := slices.Clone(p.members)
	for _, m := range members {
		if m != nil {
			m.bitUploads.Add(1)
			defer m.bitUploads.Done()
		}
	}
	k.staged.Unlock()
	for i, m := range members {
		if dst := k.workspace.bitmaps.Add(i * k.bitmapBytes()); m == nil {
			side.Fill(dst, 0, k.bitmapBytes())
		} else {
			p.trace.Upload(side, "bits", dst, m.witness[k.scalars*device.ScalarBytes:])
		}
	}
	return side.Sync()
}

// advance carries a pass on until it ends or is interrupted, and leaves the side stream idle. A
// pass that fails is dropped, so that its runs start another.
func (r *run) advance(p *pass, interrupt func() error, singleBuffer bool) error {
	d, ws := r.key.device, r.key.workspace
	p.trace.Anchor(d.side)
	interrupted, failure := runSteps(&p.runner, interrupt, singleBuffer)
	ws.passUploader.rest()
	if interrupted == nil && failure == nil {
		failure = p.runner.Finish()
	}
	r.passSpans = append(r.passSpans, p.trace.Spans()...)
	p.trace.Free()
	p.trace = device.Trace{}
	switch {
	case failure != nil:
		ws.dropPass()
		return d.blame(failure)
	case interrupted == nil:
		p.deliver(d.passes.Add(1))
		ws.pass = nil
	}
	return interrupted
}

func (p *pass) deliver(number uint64) {
	p.key.staged.Lock()
	defer p.key.staged.Unlock()
	for i, m := range p.members {
		if m == nil {
			continue
		}
		if m.pass, m.summed = nil, true; len(p.members) > 1 {
			m.passNumber = number
		}
		m.bitSums = make([]device.Sum, len(p.sums))
		for _, query := range m.queries {
			m.bitSums[query] = p.sums[query][i]
		}
	}
	p.key.staged.notify()
}

// dropPass ends the pass, if there is one, whose stream must be idle.
func (w *workspace) dropPass() {
	p := w.pass
	if p == nil {
		return
	}
	w.pass = nil
	p.runner.Abandon()
	p.key.staged.Lock()
	defer p.key.staged.Unlock()
	for _, m := range p.members {
		if m != nil {
			m.pass, m.pending = nil, false
		}
	}
	p.key.staged.notify()
}

// carryPasses advances one pass after another in a goroutine, until the returned function is
// called. That returns its failure, which also sets failed.
func (r *run) carryPasses(singleBuffer bool, failed *atomic.Bool) (stop func() error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan error)
	go func() {
		var err error
		for err == nil {
			p, changed := r.nextPass(false)
			if p != nil {
				err = r.advance(p, func() error { return context.Cause(ctx) }, singleBuffer)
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

// finishPass sees to the sums of bits of a run whose own kernels have finished.
func (r *run) finishPass(interrupt func() error, singleBuffer bool) error {
	staged := &r.key.staged
	// Only the run that holds the workspace sets summed.
	for !r.summed {
		p, _ := r.nextPass(true)
		staged.Lock()
		pending := r.standBy()
		staged.Unlock()
		if pending {
			return backend.ErrPending
		}
		if err := r.advance(p, interrupt, singleBuffer); err != nil {
			return err
		}
	}
	return nil
}
