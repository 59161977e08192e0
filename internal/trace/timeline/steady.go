package timeline

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A SteadyState is the part of a run in which the pipeline neither fills nor
// drains. It opens when the first job leaves the device and closes when the last
// does, so it spans whole periods, pauses between jobs included, whichever stage
// sets the rate. A run of one job is cut in the same way at its partitions.
type SteadyState struct {
	Basis Basis   `json:"basis"`
	Start float64 `json:"start_seconds"`
	End   float64 `json:"end_seconds"`
	// Partitions counts each partition by the share of its kernel time that lies
	// inside, so that work done before the start cannot inflate the rate.
	Partitions          float64 `json:"partitions"`
	SecondsPerPartition float64 `json:"seconds_per_partition"`
	// Busy is the share of the time in which a kernel ran, averaged over devices.
	Busy float64 `json:"busy_share"`
	// Idle divides the rest by cause, largest first.
	Idle []Idle `json:"idle"`
	// Watts sums the cards' mean power, and Utilization averages their percentages.
	// Both are absent without NVML readings.
	Watts       float64 `json:"watts,omitempty"`
	Utilization float64 `json:"nvml_utilization,omitempty"`
}

// A Basis says which events begin and end a steady state.
type Basis string

// The bases, from the most to the least reliable.
const (
	BetweenJobs       Basis = "jobs"
	BetweenPartitions Basis = "partitions"
	// WholeRun means that the run was too short to have a steady state.
	WholeRun Basis = "run"
)

// Idle is the time for which devices waited for one cause, averaged over devices.
type Idle struct {
	Cause   string  `json:"cause"`
	Seconds float64 `json:"seconds"`
}

func (x *index) steadyState(gaps []Gap) SteadyState {
	basis, window := x.steadyWindow()
	s := SteadyState{
		Basis: basis, Start: window.Start.Seconds(), End: window.End.Seconds(),
		Partitions: x.partitionsIn(window),
		Idle:       idleByCause(gaps, window, len(x.deviceWork)),
	}
	s.SecondsPerPartition = ratio(window.Duration().Seconds(), s.Partitions)
	var busy time.Duration
	for _, work := range x.deviceWork {
		busy += work.within(window)
	}
	s.Busy = ratio(busy.Seconds(), window.Duration().Seconds()*float64(len(x.deviceWork)))
	s.Watts = sum(x.meanOfSamples(window, func(s Sample) float64 { return s.Watts }))
	utilization := x.meanOfSamples(window, func(s Sample) float64 { return s.Utilization })
	s.Utilization = ratio(sum(utilization), float64(len(utilization)))
	return s
}

// steadyWindow takes the first basis whose window holds a third of the work. Jobs
// that run side by side and end together leave too little between their ends.
func (x *index) steadyWindow() (Basis, Interval) {
	jobEnds := map[string]time.Duration{}
	var partitionEnds []time.Duration
	for id, work := range x.partitionWork {
		end := work[len(work)-1].End
		jobEnds[id.Job] = max(jobEnds[id.Job], end)
		partitionEnds = append(partitionEnds, end)
	}
	if window, ok := x.between(slices.Collect(maps.Values(jobEnds))); ok {
		return BetweenJobs, window
	}
	if window, ok := x.between(partitionEnds); ok {
		return BetweenPartitions, window
	}
	return WholeRun, x.Extent()
}

func (x *index) between(ends []time.Duration) (window Interval, ok bool) {
	if len(ends) < 2 {
		return Interval{}, false
	}
	window = Interval{slices.Min(ends), slices.Max(ends)}
	return window, 3*x.partitionsIn(window) >= float64(len(x.partitionWork))
}

func (x *index) partitionsIn(window Interval) (partitions float64) {
	for _, work := range x.partitionWork {
		if x.busyKind == Kernel {
			partitions += work.within(window).Seconds() / work.total().Seconds()
			continue
		}
		// A worker's span is mostly a wait for the other worker, so only its end counts.
		if end := work[len(work)-1].End; end > window.Start && end <= window.End {
			partitions++
		}
	}
	return partitions
}

func idleByCause(gaps []Gap, window Interval, devices int) []Idle {
	total := map[string]time.Duration{}
	for _, gap := range gaps {
		for _, part := range gap.parts {
			if inside := part.when.within(window); inside > 0 {
				total[part.cause] += inside
			}
		}
	}
	idle := make([]Idle, 0, len(total))
	for cause, duration := range total {
		idle = append(idle, Idle{cause, duration.Seconds() / float64(devices)})
	}
	slices.SortFunc(idle, func(a, b Idle) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Cause, b.Cause))
	})
	return idle
}
