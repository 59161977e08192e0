package timeline

import (
	"cmp"
	"slices"
	"time"
)

// A Gap is an interval in which a device ran no kernel.
type Gap struct {
	Device  int     `json:"device"`
	Start   float64 `json:"start_seconds"`
	Seconds float64 `json:"seconds"`
	// Cause accounts for most of the gap.
	Cause string `json:"cause"`
	// Job and Partition ended the gap or, after the last kernel, began it.
	Job       string `json:"job"`
	Partition int    `json:"partition"`

	parts []gapPart
}

// NotableGap is the shortest gap worth listing or drawing. Shorter ones are launch
// latency, of which a busy card has thousands. They still count as idle time.
const NotableGap = 500 * time.Microsecond

type gapPart struct {
	cause string
	when  set
}

// The causes that are not a span of the awaited partition.
const (
	causeInput     = "reading the input"
	causeKeyLoad   = "key load"
	causeAdmission = "waiting to start synthesis"
	causeHandOver  = "hand-over between stages"
	causeNoWork    = "no job submitted"
)

// partitionCauses says what a device waits for while its next partition is in a
// span of each kind. Where spans overlap, the earlier entry is the nearer cause.
func partitionCauses() []kindCause {
	return []kindCause{
		{Upload, "upload"},
		{Download, "download"},
		{Compute, "host work between kernels"},
		{Wait, "waiting for the semaphore"},
		{Verify, "verification"},
		{Worker, "staging"},
		{Queue, "waiting for a device worker"},
		{Synthesis, "synthesis"},
	}
}

type kindCause struct {
	kind  Kind
	cause string
}

// Gaps returns every device's idle intervals in order. A gap is blamed on whatever
// the partition that ended it was doing meanwhile.
func Gaps(t *Timeline) []Gap { return newIndex(t).gaps() }

func (x *index) gaps() []Gap {
	var gaps []Gap
	h, extent := newHistory(x), x.Extent()
	// For each device, the busy span that ends last among those seen.
	latest := map[int]Span{}
	for _, span := range x.busy {
		idleSince := extent.Start
		if previous, ok := latest[span.Device]; ok {
			idleSince = previous.End
		}
		if span.Start > idleSince {
			gaps = append(gaps, h.explain(Interval{idleSince, span.Start}, span))
		}
		if span.End > idleSince {
			latest[span.Device] = span
		}
	}
	for _, device := range x.devices() {
		if last := latest[device]; last.End < extent.End {
			gaps = append(gaps, h.explain(Interval{last.End, extent.End}, last))
		}
	}
	return gaps
}

// A history tells what each partition was doing at any time.
type history struct {
	doing    map[activity]set
	keyLoads set
	jobs     map[string]Interval
}

type activity struct {
	PartitionID
	kind Kind
}

func newHistory(x *index) *history {
	keyLoads := unionBy(x.Spans, func(s Span) (Kind, bool) { return KeyLoad, s.Kind == KeyLoad })
	return &history{
		doing: unionBy(x.Spans, func(s Span) (activity, bool) {
			return activity{s.PartitionID(), s.Kind}, s.Kind != x.busyKind
		}),
		keyLoads: keyLoads[KeyLoad],
		jobs:     x.jobs,
	}
}

// explain divides an idle interval among the things that awaited was doing.
func (h *history) explain(idle Interval, awaited Span) Gap {
	gap := Gap{
		Device: awaited.Device, Start: idle.Start.Seconds(), Seconds: idle.Duration().Seconds(),
		Job: awaited.Job, Partition: awaited.Partition,
	}
	unexplained := set{idle}
	blame := func(cause string, when set) {
		if len(when) == 0 {
			return
		}
		var blamed, left set
		for _, interval := range unexplained {
			covered, rest := when.split(interval)
			blamed, left = append(blamed, covered...), append(left, rest...)
		}
		if unexplained = left; len(blamed) > 0 {
			gap.parts = append(gap.parts, gapPart{cause, blamed})
		}
	}
	id, job := awaited.PartitionID(), h.jobs[awaited.Job]
	for _, c := range partitionCauses() {
		if c.kind == Worker {
			blame(causeKeyLoad, h.keyLoads) // a worker that waits for a key is not staging
		}
		blame(c.cause, h.doing[activity{id, c.kind}])
	}
	blame(causeInput, h.doing[activity{PartitionID{Job: awaited.Job}, Input}])
	if synthesis := h.doing[activity{id, Synthesis}]; len(synthesis) > 0 {
		blame(causeAdmission, union([]Interval{{job.Start, synthesis[0].Start}}))
	}
	blame(causeHandOver, set{job})
	blame(causeNoWork, set{idle})
	gap.Cause = slices.MaxFunc(gap.parts, func(a, b gapPart) int { return cmp.Compare(a.when.total(), b.when.total()) }).cause
	return gap
}
