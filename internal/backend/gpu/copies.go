package gpu

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/msm"
)

// copies are multiples of H, with which its MSM makes fewer additions. They rank below all other
// allocations: they take only free VRAM, and to other keys theirs counts as free.
//
// Each takes about a second to make, so that is done while the card is idle. If it never is, each
// run of a key that has long had the card to itself makes a share. The workspace's inUse guards all
// the fields but due.
type copies struct {
	allocation
	set *copySet // nil unless the allocation is held
	// considered says that the key has looked for room since the VRAM was last shared out, and runs
	// counts its runs since then.
	considered bool
	runs       int
	idle       *time.Timer
	// due is set from when idle is started until its work has ended.
	due    atomic.Bool
	closed bool
}

// A copySet is the copies in one allocation, which ends with their plan's scratch.
type copySet struct {
	plan            device.CopiedPlan
	points, scratch device.Ptr
	idleStream      device.Stream
	// The points are filled in so many steps, of which the first are done.
	steps, done int
}

func (s *copySet) stepsOn(stream device.Stream, h device.Ptr) []device.Step {
	return s.plan.CopySteps(stream, h, s.points, s.scratch)
}

// stepsWithCopies returns those of a resident MSM, or nil unless it is H's and the copies are ready.
func (k *key) stepsWithCopies(query int, job *device.MSMJob) []device.Step {
	set := k.copies.set
	if query != hQuery || set == nil || set.done < set.steps {
		return nil
	}
	job.Copies, job.Scratch = set.points, set.scratch
	return set.plan.Steps(job)
}

// spareFor returns the other keys' copies, which k may take as it would free VRAM. It needs placing.
func (d *cudaDevice) spareFor(k *key, fromLarge bool) (spare []ownedAllocation, bytes int) {
	for _, other := range d.keys {
		if c := &other.copies; other != k && c.held > 0 && (!k.small || fromLarge) {
			spare, bytes = append(spare, ownedAllocation{&c.allocation, other}), bytes+c.held
		}
	}
	return spare, bytes
}

// allocateCopies takes free VRAM for copies, if the key has all else that it wants and they would
// save time.
func (k *key) allocateCopies() error {
	d, c, h := k.device, &k.copies, &k.wide[hQuery]
	d.placing.Lock()
	defer d.placing.Unlock()
	c.considered = true
	if slices.ContainsFunc(k.allocations, func(a *allocation) bool { return a.held < a.bytes }) {
		return nil
	}
	available, err := d.memory.Available()
	if err != nil {
		return err
	}
	plan, err := msm.Planner(d.card).PlanCopies(h.problem(0), h.resident, available-d.unusedReserve(k))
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
	set.steps = len(set.stepsOn(set.idleStream, h.address))
	c.scope, c.address, c.held, c.set = scope, address, bytes, set
	d.publish()
	return nil
}

// unfinishedCopies returns the key's copies if there is work to do on them. It reports no failure:
// the key proves without copies, and its next kernel finds out whether the card has failed.
func (k *key) unfinishedCopies() *copySet {
	c, h := &k.copies, &k.wide[hQuery]
	if k.small || c.closed || h.filled < h.count {
		return nil
	}
	if c.set == nil && !c.considered && k.allocateCopies() != nil {
		return nil
	}
	if c.set == nil || c.set.done == c.set.steps {
		return nil
	}
	return c.set
}

// copyShare returns the steps with which a run begins. A step is done once it has been folded.
func (r *run) copyShare() []device.Step {
	k, t, main := r.key, &r.key.device.tuning, r.key.device.main
	if k.copies.runs++; t.copyStepsInRun == 0 || k.copies.runs <= t.runsBeforeCopying {
		return nil
	}
	set := k.unfinishedCopies()
	if set == nil {
		return nil
	}
	first := set.done
	steps := set.stepsOn(main, k.wide[hQuery].address)[first:min(first+t.copyStepsInRun, set.steps)]
	for i, step := range steps {
		steps[i].Issue = func() { r.trace.Kernels(main, "h-copy", step.Issue) }
		steps[i].Fold = func([]byte) { set.done = max(set.done, first+i+1) }
	}
	return steps
}

// copyWhenIdle is for when the key has loaded, or one of its runs leaves the card. The caller holds
// the workspace, or alone knows of the key.
func (k *key) copyWhenIdle() {
	c, wait := &k.copies, k.device.tuning.idleBeforeCopying
	if k.small || wait == 0 || c.considered && (c.set == nil || c.set.done == c.set.steps) {
		return
	}
	if c.due.Store(true); c.idle == nil {
		c.idle = time.AfterFunc(time.Hour, k.copyWhileIdle) // It may not run before it is assigned.
	}
	c.idle.Reset(wait)
}

// copyWhileIdle makes steps until the card is wanted. Work that arrives waits for one at most.
func (k *key) copyWhileIdle() {
	c, ws := &k.copies, k.workspace
	if !ws.inUse.TryLock() {
		c.idle.Reset(k.device.tuning.idleBeforeCopying)
		return
	}
	defer ws.inUse.Unlock()
	if k.copyUntilWanted() {
		k.copyWhenIdle()
	} else {
		c.due.Store(false)
	}
}

// copyUntilWanted reports whether it stopped for other work. It needs the workspace.
func (k *key) copyUntilWanted() bool {
	d, ws := k.device, k.workspace
	if tenant := ws.tenant.Load(); ws.owner != nil || ws.pass != nil || tenant != nil && tenant != k {
		return false
	}
	set := k.unfinishedCopies()
	if set == nil {
		return false
	}
	for _, step := range set.stepsOn(set.idleStream, k.wide[hQuery].address)[set.done:] {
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

// closeCopies frees the copies for good. It needs placing too.
func (k *key) closeCopies() {
	k.drop(&k.copies.allocation)
	if k.copies.closed = true; k.copies.idle != nil {
		k.copies.idle.Stop()
	}
}
