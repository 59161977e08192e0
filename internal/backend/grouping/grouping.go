// Package grouping chooses the runs that share a pass over the points of bit variables. It holds no
// state, and serves real and fake cards alike.
//
// A group is the waiting runs of the job that is computing, and after them whole jobs that fit. It forms
// once all the first job's runs are enqueued, and at the latest when a run has finished its own kernels. So
// none waits for a run that has not been enqueued. It forms no sooner than that job computes, so that the
// jobs which arrive until then can join.
package grouping

import "slices"

// A Rule says with which others a run may share a pass.
type Rule struct {
	// Job is the same for the runs of one job, and JobSize is how many of them to expect.
	Job     uint64
	JobSize int
	// Series is the same for jobs that are served one after another, with no other key's between them. A run
	// may leave its pass to later ones, so sharing beyond its series would make it wait for that other key.
	Series uint64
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

// Next returns up to maxSize of the waiting runs, as the group of r's pass. It returns none unless r is
// waiting, and none while r's job has runs that are not yet enqueued, unless force is set.
func Next[R Run](waiting []R, r R, maxSize int, force bool) []R {
	if !slices.Contains(waiting, r) {
		return nil
	}
	waiting = slices.DeleteFunc(slices.Clone(waiting), func(other R) bool {
		return other.rule().Urgency != r.rule().Urgency || other.rule().Series != r.rule().Series
	})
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
