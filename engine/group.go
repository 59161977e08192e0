package engine

import "slices"

// A card reads the points of a key's bits once for a whole group of runs, so it has to know
// of them before a worker takes the first. A partition of such a key is therefore bound to
// a card when its synthesis starts, and enqueued there when that ends. It stays bound until
// its result is collected.
//
// The backend lets no run wait for one that is not enqueued, and every enqueued one gets a worker
// or is released. So a shortage of buffers makes groups smaller, and cannot deadlock.

// isGrouped reports whether a partition is to be bound. One that is redone runs alone.
func (e *Engine) isGrouped(p *partition) bool {
	return p.failures == 0 && slices.ContainsFunc(p.job.key.copies, func(kc *keyCopy) bool {
		return e.mayRun(p, kc) && kc.placement.Group > 0 && !kc.card.ungrouped
	})
}

// canBind reports whether a card takes another partition of a class. Beyond one group it
// takes a partition for each worker, so that it has work when a pass ends.
func (e *Engine) canBind(kc *keyCopy, class int) bool {
	return kc.card.bound[class] < kc.placement.Group+e.cfg.WorkersPerDevice
}

func (e *Engine) bind(p *partition, kc *keyCopy) {
	p.bound = kc
	kc.card.bound[p.job.Priority.class()]++
	if !p.job.hasHome() {
		p.job.home = kc
	}
}

func (j *job) hasHome() bool { return j.home.isReady() }

// chooseCopy returns the copy to bind p to, among those that are open, or nil. That is
// the job's home if it stays there, and otherwise the one with the fewest partitions.
func (e *Engine) chooseCopy(p *partition, open func(*keyCopy) bool) *keyCopy {
	j, class := p.job, p.job.Priority.class()
	var best *keyCopy
	for _, kc := range j.key.copies {
		if e.mayRun(p, kc) && open(kc) && (best == nil || kc.card.bound[class] < best.card.bound[class]) {
			best = kc
		}
	}
	switch {
	case best == nil || best == j.home || !e.staysHome(j):
		return best
	case open(j.home):
		return j.home
	}
	return nil
}

// staysHome reports whether the class has other jobs enough for the other cards that hold
// j's key. A job on one card needs one pass, and a job on several needs one on each.
func (e *Engine) staysHome(j *job) bool {
	if !j.hasHome() {
		return false
	}
	idle := slices.DeleteFunc(j.key.readyCopies(), func(kc *keyCopy) bool { return kc == j.home || !j.mayUse(kc.card) })
	unstarted := 0
	for _, other := range e.jobs {
		switch {
		case other == j || other.Priority.class() != j.Priority.class():
		case other.hasHome():
			idle = slices.DeleteFunc(idle, func(kc *keyCopy) bool { return kc.card == other.home.card })
		case len(other.todo) > 0 && other.isReady():
			unstarted++
		}
	}
	return unstarted >= len(idle)
}

// A passRecord is what became of a card's latest shared passes. Their runs are verified in any
// order, and a wrong one is blamed only after it has been redone, when later passes have ended.
type passRecord struct {
	latest []uint64 // in the order of their first results
	blamed []uint64
}

// note records the pass that gave a result. A lone run's is zero, and is left out.
func (r *passRecord) note(pass uint64) {
	const kept = 64
	if pass != 0 && !slices.Contains(r.latest, pass) {
		r.latest = append(r.latest[max(0, len(r.latest)-kept+1):], pass)
	}
}

// blame reports whether the pass was not blamed before.
func (r *passRecord) blame(pass uint64) bool {
	if slices.Contains(r.blamed, pass) {
		return false
	}
	r.blamed = append(r.blamed, pass)
	return true
}

// keepFailing reports whether failuresToRetire passes in a row have been blamed.
func (r *passRecord) keepFailing() bool {
	inARow := 0
	for _, pass := range r.latest {
		if !slices.Contains(r.blamed, pass) {
			inARow = 0
		} else if inARow++; inARow == failuresToRetire {
			return true
		}
	}
	return false
}
