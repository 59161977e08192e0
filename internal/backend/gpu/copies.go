package gpu

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/msm"
)

// copies are precomputed multiples of H's points, with which its MSM makes fewer additions. They have the
// lowest priority of all allocations: they take only free VRAM, and other keys count theirs as free.
//
// Each copy takes about a second to compute, so that is done while the card is idle. If it never is, and
// one key has had it for many runs, each further run computes a few steps. The workspace's inUse guards
// all the fields but pending.
type copies struct {
	allocation
	set *copySet // nil unless the allocation is held
	// triedAlloc says that the key has tried to allocate copies since VRAM was last redistributed, and
	// runs counts its runs since then.
	triedAlloc bool
	runs       int
	idleTimer  *time.Timer
	// pending is set from when idleTimer is started until its work has ended.
	pending atomic.Bool
	closed  bool
}

// A copySet is the copies in one allocation, which ends with their plan's scratch.
type copySet struct {
	plan            device.CopiedPlan
	points, scratch device.Ptr
	idleStream      device.Stream
	// Computing the points takes `steps` steps, of which the first `done` have finished.
	steps, done int
}

func (k *key) copySteps(stream device.Stream, set *copySet) []device.Step {
	return set.plan.CopySteps(stream, k.wide[hQuery].address, k.appended.address, set.points, set.scratch)
}

// appendedShare bounds an appended array to a share of H. A larger one gains more by merging its repeats.
const appendedShare = 8

// appendable returns a wide array whose scalars fit in the padding after H's, or an empty one. In H's MSM
// it needs fewer windows than in its own, and no reduction.
func (s *shape) appendable() *array {
	h := &s.wide[hQuery]
	for query := hQuery + 1; query < len(s.wide); query++ {
		a := &s.wide[query]
		if s.spec.Queries[query].AddedToH && a.count > 0 && a.count <= h.count/appendedShare &&
			device.PreparedBytes(h.count)+device.PreparedBytes(a.count) <= device.ScalarBytes<<s.logDomain {
			return a
		}
	}
	return &array{}
}

// usableCopies returns the key's copies if they are complete, and the run has all of H's MSM before it.
func (r *run) usableCopies() *copySet {
	set, h := r.key.copies.set, &r.key.wide[hQuery]
	if set == nil || set.done < set.steps || h.filled < h.count || r.sums[hQuery].points > 0 {
		return nil
	}
	return set
}

// stepsWithCopies returns the steps of H's MSM. As they end, they also complete the appended array's sum.
func (r *run) stepsWithCopies(set *copySet, sum *device.Sum) []device.Step {
	steps, job := r.msmJob(hQuery, sum)
	job.Copies, job.Scratch = set.points, set.scratch
	a := r.key.appended
	if a.count == 0 {
		return append(steps, set.plan.Steps(job)...)
	}
	job.Appended = r.wideScalars(a.query)
	return thenFold(append(steps, set.plan.Steps(job)...), func() { r.sums[a.query].points = a.count })
}

// evictableCopies returns the other keys' copies, which k may count as free VRAM. It needs placementMu.
func (d *cudaDevice) evictableCopies(k *key, fromLarge bool) (spare []ownedAllocation, bytes int) {
	for _, other := range d.keys {
		if c := &other.copies; other != k && c.held > 0 && (!k.small || fromLarge) {
			spare, bytes = append(spare, ownedAllocation{&c.allocation, other}), bytes+c.held
		}
	}
	return spare, bytes
}

// allocateCopies takes free VRAM for copies, if all the key's other allocations are whole and copies
// would save time.
func (k *key) allocateCopies() error {
	d, c, h := k.device, &k.copies, &k.wide[hQuery]
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	c.triedAlloc = true
	if slices.ContainsFunc(k.allocations, func(a *allocation) bool { return a.held < a.bytes }) {
		return nil
	}
	available, err := d.memory.Available()
	if err != nil {
		return err
	}
	plan, err := msm.Planner(d.card).PlanCopies(h.problem(0), k.appended.count, h.resident, available-d.unusedReserve(k))
	if plan == nil {
		return err
	}
	scope, bytes := d.memory.NewScope(), plan.CopyBytes()+plan.ScratchBytes()
	address := scope.Alloc(bytes)
	set := &copySet{plan: plan, points: address, scratch: address.Add(plan.CopyBytes()), idleStream: scope.Stream(false)}
	if err := scope.Err(); err != nil {
		if scope.Free(); errors.Is(err, device.ErrOutOfMemory) { // Another process has just taken it.
			return nil
		}
		return err
	}
	set.steps = len(k.copySteps(set.idleStream, set))
	c.scope, c.address, c.held, c.set = scope, address, bytes, set
	d.publish()
	return nil
}

// unfinishedCopies returns the key's copies if there is work to do on them. It reports no failure:
// the key proves without copies, and its next kernel finds out whether the card has failed.
func (k *key) unfinishedCopies() *copySet {
	c, h := &k.copies, &k.wide[hQuery]
	if k.small || c.closed || h.filled < h.count || k.appended.filled < k.appended.count {
		return nil
	}
	if c.set == nil && !c.triedAlloc && k.allocateCopies() != nil {
		return nil
	}
	if c.set == nil || c.set.done == c.set.steps {
		return nil
	}
	return c.set
}

// copyStepsForRun returns the steps of computing copies with which a run begins. A step counts as done
// once its Fold has been called.
func (r *run) copyStepsForRun() []device.Step {
	k, t, main := r.key, &r.key.device.tuning, r.key.device.main
	if k.copies.runs++; t.copyStepsInRun == 0 || k.copies.runs <= t.runsBeforeCopying {
		return nil
	}
	set := k.unfinishedCopies()
	if set == nil {
		return nil
	}
	first := set.done
	steps := k.copySteps(main, set)[first:min(first+t.copyStepsInRun, set.steps)]
	for i, step := range steps {
		steps[i].Issue = func() { r.trace.Kernels(main, "h-copy", step.Issue) }
		steps[i].Fold = func([]byte) { set.done = max(set.done, first+i+1) }
	}
	return steps
}

// scheduleIdleCopying starts the timer of copyWhileIdle. Call it when the key has loaded, or one of its
// runs leaves the card. The caller holds the workspace, or has the only reference to the key.
func (k *key) scheduleIdleCopying() {
	c, wait := &k.copies, k.device.tuning.idleBeforeCopying
	if k.small || wait == 0 || c.triedAlloc && (c.set == nil || c.set.done == c.set.steps) {
		return
	}
	if c.pending.Store(true); c.idleTimer == nil {
		c.idleTimer = time.AfterFunc(time.Hour, k.copyWhileIdle) // It may not run before it is assigned.
	}
	c.idleTimer.Reset(wait)
}

// copyWhileIdle computes copies until other work needs the card. That work waits for one step at most.
func (k *key) copyWhileIdle() {
	c, ws := &k.copies, k.workspace
	if !ws.inUse.TryLock() {
		c.idleTimer.Reset(k.device.tuning.idleBeforeCopying)
		return
	}
	defer ws.inUse.Unlock()
	if k.copyUntilWanted() {
		k.scheduleIdleCopying()
	} else {
		c.pending.Store(false)
	}
}

// copyUntilWanted reports whether it stopped for other work. It needs the workspace.
func (k *key) copyUntilWanted() bool {
	d, ws := k.device, k.workspace
	if activeKey := ws.activeKey.Load(); ws.owner != nil || ws.pass != nil || activeKey != nil && activeKey != k {
		return false
	}
	set := k.unfinishedCopies()
	if set == nil {
		return false
	}
	for _, step := range k.copySteps(set.idleStream, set)[set.done:] {
		if ws.inUse.isWanted() || d.small.inUse.isHeld() {
			return true
		}
		if step.Issue(); set.idleStream.Sync() != nil {
			break
		}
		set.done++
	}
	return false
}

// closeCopies frees the copies for good. It needs the workspace's inUse, and placementMu.
func (k *key) closeCopies() {
	k.drop(&k.copies.allocation)
	if k.copies.closed = true; k.copies.idleTimer != nil {
		k.copies.idleTimer.Stop()
	}
}
