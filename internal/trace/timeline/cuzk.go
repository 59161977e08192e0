package timeline

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

// cuzk's events.
const (
	synthStart = "SYNTH_START"
	synthEnd   = "SYNTH_END"
	gpuQueue   = "GPU_QUEUE"
	gpuPickup  = "GPU_PICKUP"
	gpuStart   = "GPU_START"
	gpuEnd     = "GPU_END"
)

func isCuzkEvent(event string) bool {
	return slices.Contains([]string{synthStart, synthEnd, gpuQueue, gpuPickup, gpuStart, gpuEnd}, event)
}

// cuzk does not escape job ids, so an id ends only where a known field begins.
var cuzkDetailStart = regexp.MustCompile(`,(partition=|worker=|kind=|synth_ms=|monolithic)`)

// A cuzkMatcher pairs cuzk's start and end events into spans. Curio sends
// different jobs under one id, for a retry and for each partition of a deadline. So
// events that look alike are paired oldest first, and each repeat belongs to a further job.
type cuzkMatcher struct {
	open   map[openSpan][]opening
	ids    map[string]*reusedID
	spans  []Span
	latest time.Duration
	stray  int // ends without a start
}

type openSpan struct {
	kind Kind
	PartitionID
	worker int
}

// An opening is the start of a span, and the name of the job that it belongs to.
type opening struct {
	at  time.Duration
	job string
}

// A reusedID numbers, from 1, the jobs that share an id.
type reusedID struct {
	last          map[openSpan]int // the job that last began each kind of span of each partition
	first, newest int              // jobs before first are over
	open          int              // spans
}

// begin returns the number of the job that begins a span. A synthesis that repeats when
// nothing is under way is a retry, which ends the earlier jobs however far they had come.
func (r *reusedID) begin(key openSpan) int {
	key.worker = 0
	if key.kind == Synthesis && r.open == 0 && r.last[key] >= r.first {
		r.first = r.newest + 1
	}
	n := max(r.last[key]+1, r.first)
	r.last[key], r.newest = n, max(r.newest, n)
	r.open++
	return n
}

// restartedAt reports whether an event's time shows that the engine has started
// again. Threads race to print, so a small step back means nothing.
func (m *cuzkMatcher) restartedAt(at time.Duration) bool { return at < m.latest-2*time.Second }

// add takes an event and its "<job>,<detail>", and reports whether they were sound.
func (m *cuzkMatcher) add(at time.Duration, event, text string) bool {
	cut := cuzkDetailStart.FindStringIndex(text)
	if cut == nil {
		return false
	}
	d := parseDetail(text[cut[0]+1:])
	id, worker := PartitionID{text[:cut[0]], d.index("partition")}, d.index("worker")
	if d.damaged {
		return false
	}
	m.latest = max(m.latest, at)
	switch event {
	case synthStart:
		m.start(openSpan{Synthesis, id, 0}, at)
	case synthEnd:
		m.end(openSpan{Synthesis, id, 0}, at)
	case gpuQueue:
		m.start(openSpan{Queue, id, 0}, at)
	case gpuPickup:
		m.end(openSpan{Queue, id, 0}, at)
	case gpuStart:
		m.start(openSpan{Worker, id, worker}, at)
	case gpuEnd:
		m.end(openSpan{Worker, id, worker}, at)
	}
	return true
}

func (m *cuzkMatcher) start(key openSpan, at time.Duration) {
	if m.open == nil {
		m.open, m.ids = map[openSpan][]opening{}, map[string]*reusedID{}
	}
	job := key.Job
	if m.ids[job] == nil {
		m.ids[job] = &reusedID{last: map[openSpan]int{}, first: 1}
	}
	if n := m.ids[job].begin(key); n > 1 {
		job = fmt.Sprintf("%s (%d)", job, n)
	}
	m.open[key] = append(m.open[key], opening{at, job})
}

func (m *cuzkMatcher) end(key openSpan, at time.Duration) {
	if len(m.open[key]) == 0 {
		key.Partition = 0 // a WindowPoSt names its partition at the end only
	}
	starts := m.open[key]
	if len(starts) == 0 {
		m.stray++
		return
	}
	m.open[key] = starts[1:]
	m.ids[key.Job].open--
	m.spans = append(m.spans, Span{
		Interval: Interval{starts[0].at, max(starts[0].at, at)},
		Kind:     key.kind, Job: starts[0].job, Partition: key.Partition, Worker: key.worker,
	})
}

func (m *cuzkMatcher) result() (spans []Span, notes []string) {
	notes = []string{"cuzk's lines time no kernel and name no card: busy time is GPU_START to GPU_END, " +
		"transfers and waits included, with all workers taken as one device."}
	unpaired := m.stray
	for _, starts := range m.open {
		unpaired += len(starts)
	}
	if unpaired > 0 {
		notes = append(notes, fmt.Sprintf("Events left out for want of their start or end: %d.", unpaired))
	}
	return m.spans, notes
}
