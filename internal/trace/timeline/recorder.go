package timeline

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/gauge"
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
	pending  []byte // lines not yet written
	err      error
}

// NewRecorder starts a timeline whose times count from now.
func NewRecorder(options Options) *Recorder {
	r := &Recorder{options: options, epoch: time.Now(), timeline: Timeline{Title: options.Title}}
	r.pending = appendHeader(nil, options.Title)
	r.flush()
	return r
}

// Observe records an event of the engine. It suits engine.Config.OnEvent.
func (r *Recorder) Observe(e engine.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.options.Lines != nil {
		r.pending = appendCuzkLines(r.pending, r.since(e.Time), e)
	}
	if span, ok := r.spanEndedBy(e); ok {
		r.add(span)
	}
	// A run reports hundreds of device spans together, and another event follows them.
	if e.Kind != engine.DeviceSpan {
		r.flush()
	}
}

var deviceKinds = map[engine.SpanKind]Kind{engine.UploadSpan: Upload, engine.KernelSpan: Kernel, engine.DownloadSpan: Download}

func (r *Recorder) spanEndedBy(e engine.Event) (span Span, ok bool) {
	span = Span{Interval: Interval{r.since(e.Time.Add(-e.Elapsed)), r.since(e.Time)}, Job: e.Job}
	switch e.Kind {
	case engine.JobEnd:
		span.Kind, span.Name = Job, e.Key
	case engine.KeyLoadEnd:
		span.Kind, span.Name = KeyLoad, e.Key
	case engine.SynthEnd:
		span.Kind = Synthesis
	case engine.Pickup:
		span.Kind = Queue
	case engine.WaitEnd:
		span.Kind = Wait
	case engine.ComputeEnd:
		span.Kind = Compute
	case engine.Released:
		span.Kind = Worker
	case engine.VerifyEnd:
		span.Kind = Verify
	case engine.DeviceSpan:
		span.Kind = deviceKinds[e.Span.Kind]
		span.Name, span.Bytes = e.Span.Name, e.Span.Bytes
		span.Interval = Interval{r.since(e.Span.Start), r.since(e.Span.End)}
	default:
		return Span{}, false
	}
	if span.Kind.ofPartition() {
		span.Partition = e.Partition
	}
	if span.Kind.OnDevice() {
		span.Device, span.Worker = e.Device, e.Worker
	}
	return span, true
}

// AddInput records that a job's input was being read from start until now, which
// is before the engine knows of the job.
func (r *Recorder) AddInput(job string, start time.Time) {
	span := Span{Interval: Interval{r.since(start), r.since(time.Now())}, Kind: Input, Job: job}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(span)
	r.flush()
}

// AddReading records a card's sensors.
func (r *Recorder) AddReading(reading gauge.Reading) {
	sample := Sample{
		At: r.since(reading.Time).Truncate(time.Millisecond), Device: reading.Device,
		Utilization: reading.Utilization, Watts: reading.Watts, RxBytes: reading.RxBytes, TxBytes: reading.TxBytes,
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeline.Samples = append(r.timeline.Samples, sample)
	r.pending = appendSample(r.pending, sample)
	r.flush()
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

// since returns a moment's place on the timeline, to the microsecond of its lines.
func (r *Recorder) since(moment time.Time) time.Duration {
	return max(0, moment.Sub(r.epoch)).Truncate(time.Microsecond)
}

func (r *Recorder) add(span Span) {
	r.timeline.Spans = append(r.timeline.Spans, span)
	if r.options.Lines != nil {
		r.pending = appendSpan(r.pending, span)
	}
	r.prune()
}

func (r *Recorder) flush() {
	if r.options.Lines != nil && r.err == nil && len(r.pending) > 0 {
		_, r.err = r.options.Lines.Write(r.pending)
	}
	r.pending = r.pending[:0]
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
