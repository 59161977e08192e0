package gpu

import (
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

// A run or a pass that loses its workspace keeps its progress on the host: the sums that it has
// finished and, of one that streams, the sum over the chunks so far. It later computes its scalars
// again, which needs no points, and goes on with the next chunk.

// A partialSum is the sums over the first points of an array: one for a run, and one for each member
// of a pass.
type partialSum struct {
	sums   []device.Sum
	points int
}

func newPartialSums(queries, members int) []partialSum {
	partial := make([]partialSum, queries)
	for query := range partial {
		partial[query].sums = make([]device.Sum, members)
	}
	return partial
}

// A stepList is a runner whose steps are divided into parts, one for each MSM. A part adds to its
// partialSum as it ends.
type stepList struct {
	device.Runner
	parts []*part
}

type part struct {
	first, end int // of the steps
	// from and to are the points that it covers.
	from, to int
}

// add appends the steps that complete a sum over count points, if any are left. plan returns steps that
// skip the first `skip` points, and add the rest to sums.
func (l *stepList) add(partial *partialSum, count int, plan func(skip int, sums []device.Sum) []device.Step) {
	if partial.points == count {
		return
	}
	sums, p := make([]device.Sum, len(partial.sums)), &part{first: len(l.Steps), from: partial.points, to: count}
	l.Steps = append(l.Steps, thenFold(plan(p.from, sums), func() {
		for i := range sums {
			partial.sums[i].Add(&sums[i])
		}
		partial.points = p.to
	})...)
	p.end, l.parts = len(l.Steps), append(l.parts, p)
}

// thenFold makes the last of the steps call `then` after its own Fold.
func thenFold(steps []device.Step, then func()) []device.Step {
	last := &steps[len(steps)-1]
	fold := last.Fold
	last.Fold = func(result []byte) {
		if fold != nil {
			fold(result)
		}
		then()
	}
	return steps
}

// truncate drops the steps that have not been issued. If a streamed MSM is under way, it keeps the steps
// that reduce its buckets, so that the chunks so far are not lost.
func (l *stepList) truncate() {
	next := l.Issued()
	var rest []device.Step
	if i := slices.IndexFunc(l.parts, func(p *part) bool { return p.first < next && next < p.end }); i >= 0 {
		p := l.parts[i]
		p.to = p.from
		for _, step := range l.Steps[p.first:next] {
			p.to += step.Points
		}
		if p.to > p.from {
			rest = slices.DeleteFunc(l.Steps[next:p.end], func(step device.Step) bool { return step.Points > 0 })
		}
	}
	l.Steps, l.parts = slices.Concat(l.Steps[:next], rest), nil
}

func neverInterrupt() error { return nil }

// saveOwner ends the work of the run whose values the workspace holds. It needs inUse, and the
// card's streams.
func (w *workspace) saveOwner() error {
	r := w.owner
	if w.owner = nil; r == nil {
		return nil
	}
	r.saving.Lock()
	defer r.saving.Unlock()
	if r.released {
		return nil
	}
	r.runner.truncate()
	_, err := runSteps(&r.runner.Runner, neverInterrupt, false)
	if err == nil {
		err = r.runner.Finish()
	}
	return w.device.classify(err)
}

// savePass is saveOwner for the workspace's pass. The time is charged to r.
func (r *run) savePass() error {
	p := r.key.workspace.pass
	if p == nil {
		return nil
	}
	p.runner.truncate()
	return r.advance(p, neverInterrupt, false)
}

// saveDisplaced saves the work that r is about to overwrite, or whose points it may evict.
func (r *run) saveDisplaced() error {
	ws := r.key.workspace
	reshares := ws.activeKey.Load() != r.key
	if reshares || ws.owner != r {
		if err := ws.saveOwner(); err != nil {
			return err
		}
	}
	if reshares || ws.pass != nil && ws.pass.urgency < r.Urgency {
		return r.savePass()
	}
	return nil
}
