// Package grouping chooses the runs that share a pass over the points of bit variables. It holds no
// state, and serves real and fake cards alike.
//
// A group is the first waiting runs of one job, and after them whole jobs that fit. It forms once all the
// first job's runs are enqueued, and at the latest when a run has finished its own kernels. So none waits
// for a run that has not been enqueued.
package grouping

import "slices"

// A Rule says with which others a run may share a pass.
type Rule struct {
	// Job is the same for the runs of one job, and JobSize is how many of them to expect.
	Job     uint64
	JobSize int
	// Urgency is equal within a group, and above zero for an urgent run. A more urgent run suspends a pass.
	Urgency int
	// Alone gives the run a pass of its own.
	Alone bool
}

func (r Rule) rule() Rule { return r }

// A Run embeds its Rule.
type Run interface {
	comparable
	rule() Rule
}

// Next returns up to maxSize of the waiting runs, as the group of the next pass that r is to advance: r's
// own if r is waiting, or else a later one. It returns none while the group's first job has runs that are
// not yet enqueued, unless force is set.
func Next[R Run](waiting []R, r R, maxSize int, force bool) []R {
	waiting = slices.DeleteFunc(slices.Clone(waiting), func(other R) bool { return other.rule().Urgency != r.rule().Urgency })
	if !slices.Contains(waiting, r) {
		if len(waiting) == 0 || maxSize == 0 {
			return nil
		}
		r = waiting[0]
	}
	members := []R{r}
	if r.rule().Alone || maxSize <= 1 {
		return members
	}
	// add appends a job's runs, and reports whether those are all.
	add := func(job uint64) bool {
		count, size := 0, 0
		for _, run := range waiting {
			if rule := run.rule(); rule.Job == job && !rule.Alone {
				if count, size = count+1, rule.JobSize; run != r {
					members = append(members, run)
				}
			}
		}
		return count >= size
	}
	if !add(r.rule().Job) && len(members) < maxSize && !force {
		return nil
	}
	members = members[:min(maxSize, len(members))]
	seen := []uint64{r.rule().Job}
	for _, run := range waiting {
		if job, before := run.rule().Job, len(members); !slices.Contains(seen, job) {
			if seen = append(seen, job); !add(job) || len(members) > maxSize {
				members = members[:before]
			}
		}
	}
	return members
}
