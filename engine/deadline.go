package engine

import (
	"context"
	"time"
)

// dueTime returns the earlier of a context's deadline and a job's Due, or zero
// if there is neither.
func dueTime(ctx context.Context, set time.Time) time.Time {
	if deadline, ok := ctx.Deadline(); ok && (set.IsZero() || deadline.Before(set)) {
		return deadline
	}
	return set
}

// compareDeadlines orders two jobs of one priority: the earlier deadline first, and none last. Ordinary
// jobs are not ordered so. Their deadlines are mere timeouts, and a stream of such jobs would starve a
// job that has none.
func compareDeadlines(a, b *job) int {
	switch {
	case a.Priority.class() == ordinaryClass:
		return 0
	case a.due.IsZero() || b.due.IsZero():
		return b.due.Compare(a.due) // zero is the earliest time
	}
	return a.due.Compare(b.due)
}

// watchDeadline warns if the job is unfinished when half its time has gone. That
// catches every cause, a slow host or disk as well as a queue, and leaves an
// operator the other half. It needs no mutex.
func (e *Engine) watchDeadline(j *job) (stop func() bool) {
	if j.due.IsZero() {
		return func() bool { return false }
	}
	return time.AfterFunc(time.Until(j.submitted.Add(j.due.Sub(j.submitted)/2)), func() {
		e.locked(func() { e.warnOfDeadline(j) })
	}).Stop
}

func (e *Engine) warnOfDeadline(j *job) {
	for ahead, other := range e.jobs {
		if other == j {
			e.counters.DeadlinesAtRisk++
			e.cfg.Logger.Warn("a deadline is at risk: half of the job's time has gone", "job", j.ID, "key", j.Key.Name,
				"left", time.Until(j.due).Round(time.Millisecond), "key_loaded", j.isReady(), "jobs_ahead", ahead,
				"partitions", len(j.proofs), "unproved", j.unproved)
		}
	}
}
