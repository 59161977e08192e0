package timeline

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// An Analysis says where a run's time went. Its JSON form is part of the versioned
// reports of `kiln bench`.
type Analysis struct {
	Seconds    float64 `json:"seconds"`
	Jobs       int     `json:"jobs"`
	Partitions int     `json:"partitions"` // that reached a device
	Devices    int     `json:"devices"`
	// JobsAlike reports whether all jobs have one key and as many partitions, without
	// which a rate in proofs means nothing.
	JobsAlike bool `json:"jobs_alike"`
	// BusyFrom is Kernel, or Worker for a log that times no kernel.
	BusyFrom Kind        `json:"busy_from"`
	Steady   SteadyState `json:"steady_state"`
	Steps    []Step      `json:"stages"`

	UploadBytes   int64 `json:"upload_bytes"`
	DownloadBytes int64 `json:"download_bytes"`
	// UploadHidden is the share of upload time during which the card ran kernels.
	UploadHidden float64 `json:"upload_hidden_share"`

	// LongestGaps are the notable gaps of the whole run, longest first.
	LongestGaps []Gap `json:"longest_gaps"`
	// Bottleneck is the largest kernel if the devices are saturated, and
	// otherwise the cause of the most idle time.
	Bottleneck string   `json:"bottleneck"`
	Notes      []string `json:"notes,omitempty"`
}

// A Step sums the spans of one kind and name.
type Step struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
	// Label is the step in words.
	Label string `json:"label"`
	// Seconds is the mean over the partitions that have the step. Spans of one
	// partition that overlap count once. A pass over the bits serves other partitions
	// than those that carry it on, so its mean is over all those of the same keys.
	Seconds float64 `json:"seconds_per_partition"`
	Bytes   int64   `json:"bytes_per_partition,omitempty"`
}

const (
	// saturated is the busy share from which the kernels themselves set the rate.
	saturated  = 0.9
	gapsListed = 10
)

// Analyze finds the steady state of a run, its busy and idle time, and its bottleneck.
func Analyze(t *Timeline) *Analysis {
	x := newIndex(t)
	a := &Analysis{
		Seconds:    t.Extent().Duration().Seconds(),
		Jobs:       len(x.jobs),
		Partitions: len(x.partitionWork),
		Devices:    len(x.deviceWork),
		JobsAlike:  x.jobsAlike(),
		BusyFrom:   x.busyKind,
		Steps:      steps(t.Spans),
		Notes:      t.Notes,
	}
	a.countTransfers(x)
	gaps := x.gaps()
	a.Steady = x.steadyState(gaps)
	slices.SortStableFunc(gaps, func(g, h Gap) int { return cmp.Compare(h.Seconds, g.Seconds) })
	gaps = slices.DeleteFunc(gaps, func(g Gap) bool { return g.Seconds < NotableGap.Seconds() })
	a.LongestGaps = slices.Clone(gaps[:min(len(gaps), gapsListed)])
	a.Bottleneck = a.bottleneck()
	return a
}

// An index holds the groupings of a timeline that its analysis shares.
type index struct {
	*Timeline
	busyKind      Kind
	busy          []Span // those of busyKind, by start
	deviceWork    map[int]set
	partitionWork map[PartitionID]set
	jobs          map[string]Interval // from a job's first span to its last
}

func newIndex(t *Timeline) *index {
	x := &index{Timeline: t, busyKind: Worker, jobs: map[string]Interval{}}
	if slices.ContainsFunc(t.Spans, func(s Span) bool { return s.Kind == Kernel }) {
		x.busyKind = Kernel
	}
	for _, span := range t.Spans {
		if span.Kind == x.busyKind && span.Duration() > 0 {
			x.busy = append(x.busy, span)
		}
		if span.Kind != KeyLoad {
			x.jobs[span.Job] = cmp.Or(x.jobs[span.Job], span.Interval).hull(span.Interval)
		}
	}
	slices.SortStableFunc(x.busy, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	x.deviceWork = unionBy(x.busy, func(s Span) (int, bool) { return s.Device, true })
	x.partitionWork = unionBy(x.busy, func(s Span) (PartitionID, bool) { return s.PartitionID(), true })
	return x
}

func (x *index) devices() []int { return slices.Sorted(maps.Keys(x.deviceWork)) }

func (x *index) jobsAlike() bool {
	keys, partitions := map[string]bool{}, map[string]int{}
	for _, span := range x.Spans {
		if span.Kind == Job {
			keys[span.Name] = true
		}
	}
	for id := range x.partitionWork {
		partitions[id.Job]++
	}
	counts := slices.Compact(slices.Sorted(maps.Values(partitions)))
	return len(keys) <= 1 && len(counts) == 1 && len(partitions) == len(x.jobs)
}

// partitionsByKey returns each job's key, and how many partitions of each key ran kernels.
func partitionsByKey(spans []Span) (keyOf map[string]string, partitions map[string]int64) {
	keyOf, partitions = map[string]string{}, map[string]int64{}
	for _, span := range spans {
		if span.Kind == Job {
			keyOf[span.Job] = span.Name
		}
	}
	for id := range unionBy(spans, func(s Span) (PartitionID, bool) { return s.PartitionID(), s.Kind == Kernel }) {
		partitions[keyOf[id.Job]]++
	}
	return keyOf, partitions
}

func steps(spans []Span) []Step {
	type stageID struct {
		kind Kind
		name string
	}
	type part struct {
		stageID
		PartitionID
	}
	bytes := map[stageID]int64{}
	parts := unionBy(spans, func(s Span) (part, bool) {
		id := stageID{s.Kind, s.Name}
		bytes[id] += s.Bytes
		return part{id, s.PartitionID()}, s.Kind.ofPartition()
	})
	keyOf, partitions := partitionsByKey(spans)
	total, count, keys := map[stageID]time.Duration{}, map[stageID]int64{}, map[stageID]map[string]int64{}
	for p, intervals := range parts {
		total[p.stageID] += intervals.total()
		count[p.stageID]++
		if keys[p.stageID] == nil {
			keys[p.stageID] = map[string]int64{}
		}
		keys[p.stageID][keyOf[p.Job]] = partitions[keyOf[p.Job]]
	}
	result := make([]Step, 0, len(count))
	for id, n := range count {
		if id.kind == Upload && (id.name == "key" || id.name == "bits") || strings.HasSuffix(id.name, "-ones") {
			n = max(n, sum(slices.Collect(maps.Values(keys[id]))))
		}
		result = append(result, Step{id.kind, id.name, label(id.kind, id.name), total[id].Seconds() / float64(n), bytes[id] / n})
	}
	order := Kinds()
	slices.SortFunc(result, func(a, b Step) int {
		return cmp.Or(slices.Index(order, a.Kind)-slices.Index(order, b.Kind),
			cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Name, b.Name))
	})
	return result
}

func label(kind Kind, name string) string {
	words := map[Kind]string{Queue: "queued", Worker: "held by a worker", Wait: "semaphore wait", Compute: "semaphore held"}
	return strings.TrimSpace(cmp.Or(words[kind], string(kind)) + " " + name)
}

func (a *Analysis) countTransfers(x *index) {
	for _, span := range x.Spans {
		switch span.Kind {
		case Upload:
			a.UploadBytes += span.Bytes
		case Download:
			a.DownloadBytes += span.Bytes
		default:
		}
	}
	var all, hidden time.Duration
	for device, uploads := range unionBy(x.Spans, func(s Span) (int, bool) { return s.Device, s.Kind == Upload }) {
		all += uploads.total()
		for _, upload := range uploads {
			hidden += x.deviceWork[device].within(upload)
		}
	}
	a.UploadHidden = ratio(hidden.Seconds(), all.Seconds())
}

func (a *Analysis) bottleneck() string {
	switch {
	case a.Devices == 0:
		return "unknown: no partition reached a device"
	case a.Steady.Busy < saturated && len(a.Steady.Idle) > 0:
		return a.Steady.Idle[0].Cause
	}
	for _, step := range a.Steps { // the longest of each kind comes first
		if step.Kind == Kernel {
			return "kernels (" + step.Name + ")"
		}
	}
	return "GPU stage"
}

// meanOfSamples returns each device's mean of a sensor in a window, leaving out the
// devices that have no reading there.
func (t *Timeline) meanOfSamples(window Interval, sensor func(Sample) float64) []float64 {
	readings := map[int][]float64{}
	for _, sample := range t.Samples {
		if value := sensor(sample); sample.At >= window.Start && sample.At <= window.End && !math.IsNaN(value) {
			readings[sample.Device] = append(readings[sample.Device], value)
		}
	}
	var means []float64
	for _, device := range slices.Sorted(maps.Keys(readings)) {
		means = append(means, sum(readings[device])/float64(len(readings[device])))
	}
	return means
}

func sum[T int64 | float64](values []T) (total T) {
	for _, value := range values {
		total += value
	}
	return total
}

// ratio returns a/b, or 0 if there is nothing to divide by.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
