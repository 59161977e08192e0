package timeline

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/kilnzk/kiln/internal/telemetry"
)

// Options say what a Recorder does with what it is told.
type Options struct {
	Title string
	// Lines, if set, gets the TIMELINE lines as things happen, whole lines in each
	// write. After its first error it gets no more.
	Lines io.Writer
	// Keep is how long a span or sample stays in Snapshot. Zero keeps all.
	Keep time.Duration
}

// A Recorder builds the timeline of a running engine. It is safe for concurrent use.
type Recorder struct {
	options Options
	epoch   time.Time

	mu       sync.Mutex
	timeline Timeline
	prunedAt time.Duration
	lines    []byte
	err      error
}

// NewRecorder starts a timeline whose times count from now.
func NewRecorder(options Options) *Recorder {
	r := &Recorder{options: options, epoch: time.Now(), timeline: Timeline{Title: options.Title}}
	r.write(appendHeader(nil, options.Title))
	return r
}

// Since returns a moment's place on the timeline, to the microsecond of its lines.
func (r *Recorder) Since(moment time.Time) time.Duration {
	return max(0, moment.Sub(r.epoch)).Truncate(time.Microsecond)
}

// Add records finished spans.
func (r *Recorder) Add(spans ...Span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeline.Spans = append(r.timeline.Spans, spans...)
	if r.options.Lines != nil {
		r.lines = r.lines[:0]
		for _, span := range spans {
			r.lines = appendSpan(r.lines, span)
		}
		r.write(r.lines)
	}
	r.prune()
}

// AddReading records a card's sensors.
func (r *Recorder) AddReading(reading telemetry.Reading) {
	sample := Sample{
		At: r.Since(reading.Time).Truncate(time.Millisecond), Device: reading.Device,
		Utilization: reading.Utilization, Watts: reading.Watts, RxBytes: reading.RxBytes, TxBytes: reading.TxBytes,
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeline.Samples = append(r.timeline.Samples, sample)
	r.write(appendSample(nil, sample))
	r.prune()
}

// Snapshot returns a copy of the timeline so far.
func (r *Recorder) Snapshot() *Timeline {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.prune()
	return &Timeline{Title: r.timeline.Title, Spans: slices.Clone(r.timeline.Spans), Samples: slices.Clone(r.timeline.Samples)}
}

// Err returns the error, if any, that stopped the lines.
func (r *Recorder) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *Recorder) write(lines []byte) {
	if r.options.Lines != nil && r.err == nil {
		_, r.err = r.options.Lines.Write(lines)
	}
}

// prune drops what is too old, seldom enough for the cost to stay linear.
func (r *Recorder) prune() {
	now, keep := time.Since(r.epoch), r.options.Keep
	if keep == 0 || now-r.prunedAt < keep/16 {
		return
	}
	r.prunedAt = now
	r.timeline.Spans = slices.DeleteFunc(r.timeline.Spans, func(s Span) bool { return s.End < now-keep })
	r.timeline.Samples = slices.DeleteFunc(r.timeline.Samples, func(s Sample) bool { return s.At < now-keep })
}
