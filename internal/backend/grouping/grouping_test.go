package grouping

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type numbered struct {
	Rule
	number int
}

func TestNext(t *testing.T) {
	job := func(number uint64, staged, size int) []Rule {
		return slices.Repeat([]Rule{{Job: number, JobSize: size}}, staged)
	}
	alone := []Rule{{Job: 1, JobSize: 2, Alone: true}}
	for name, c := range map[string]struct {
		waiting  []Rule
		leader   int
		members  []int
		complete bool
	}{
		"a lone run":              {job(1, 1, 1), 0, []int{0}, true},
		"more to come":            {job(1, 2, 3), 0, []int{0, 1}, false},
		"a job too large":         {job(1, 6, 100), 1, []int{1, 0, 2, 3}, true},
		"no part of a later job":  {slices.Concat(job(1, 3, 3), job(2, 1, 3)), 0, []int{0, 1, 2}, true},
		"whole jobs that fit":     {slices.Concat(job(1, 2, 2), job(2, 3, 3), job(3, 1, 1), job(4, 1, 1), job(5, 1, 1)), 0, []int{0, 1, 5, 6}, true},
		"a redone run leads none": {slices.Concat(alone, job(1, 1, 1)), 0, []int{0}, true},
		"one urgency":             {append(job(1, 1, 1), Rule{Job: 2, JobSize: 1, Urgency: 1}), 0, []int{0}, true},
		"one series":              {append(job(1, 1, 1), Rule{Job: 2, JobSize: 1, Series: 2}), 0, []int{0}, true},
		"and joins none":          {slices.Concat(alone, job(1, 1, 1)), 1, []int{1}, true},
	} {
		var waiting []numbered
		for i, rule := range c.waiting {
			waiting = append(waiting, numbered{rule, i})
		}
		var members []int
		for _, member := range Next(waiting, waiting[c.leader], 4, true) {
			members = append(members, member.number)
		}
		require.Equal(t, c.members, members, name)
		require.Equal(t, c.complete, Next(waiting, waiting[c.leader], 4, false) != nil, name)
		require.Nil(t, Next(waiting, numbered{number: -1}, 4, true), "%s: no group forms before one of its runs computes", name)
	}
}
