package timeline

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// An Interval runs from Start up to End.
type Interval struct{ Start, End time.Duration }

// Duration returns the interval's length.
func (i Interval) Duration() time.Duration { return i.End - i.Start }

// hull returns the shortest interval that holds both.
func (i Interval) hull(j Interval) Interval {
	return Interval{min(i.Start, j.Start), max(i.End, j.End)}
}

// A set is ascending intervals that are not empty and do not touch.
type set []Interval

// union returns the time that any of the intervals covers. It reuses their memory.
func union(intervals []Interval) set {
	slices.SortFunc(intervals, func(a, b Interval) int { return cmp.Compare(a.Start, b.Start) })
	merged := set(intervals[:0])
	for _, next := range intervals {
		switch last := len(merged) - 1; {
		case next.End <= next.Start:
		case last >= 0 && next.Start <= merged[last].End:
			merged[last].End = max(merged[last].End, next.End)
		default:
			merged = append(merged, next)
		}
	}
	return merged
}

func (s set) total() (sum time.Duration) {
	for _, interval := range s {
		sum += interval.Duration()
	}
	return sum
}

// split divides a window into the parts that the set covers and the rest.
func (s set) split(window Interval) (covered, rest set) {
	at := window.Start
	first := sort.Search(len(s), func(i int) bool { return s[i].End > at })
	for _, interval := range s[first:] {
		if max(at, interval.Start) >= window.End {
			break
		}
		if interval.Start > at {
			rest = append(rest, Interval{at, interval.Start})
			at = interval.Start
		}
		end := min(interval.End, window.End)
		covered = append(covered, Interval{at, end})
		at = end
	}
	if at < window.End {
		rest = append(rest, Interval{at, window.End})
	}
	return covered, rest
}

// within returns how much of a window the set covers.
func (s set) within(window Interval) time.Duration {
	covered, _ := s.split(window)
	return covered.total()
}

// unionBy groups the spans for which key answers true, and unites each group.
func unionBy[K comparable](spans []Span, key func(Span) (K, bool)) map[K]set {
	groups := map[K]set{}
	for _, span := range spans {
		if k, ok := key(span); ok {
			groups[k] = append(groups[k], span.Interval)
		}
	}
	for k, group := range groups {
		groups[k] = union(group)
	}
	return groups
}
