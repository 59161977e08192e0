package device

import (
	"time"
)

// A Trace times intervals of streams with events. The zero value is ready, and a
// nil Trace times nothing.
type Trace struct {
	anchor     Event
	anchorTime time.Time
	pending    []interval
	spans      []Span
}

type interval struct {
	span       Span
	start, end Event
}

// Anchor ties the card's clock to the host's, once. The stream must be idle, so
// that it reaches the event at once.
func (t *Trace) Anchor(stream Stream) {
	if t.anchor == nil {
		t.anchor = stream.Record()
		t.anchorTime = time.Now()
	}
}

// Kernels times the kernels that enqueue puts on the stream.
func (t *Trace) Kernels(stream Stream, name string, enqueue func()) {
	t.time(stream, Span{Kind: KernelSpan, Name: name}, enqueue)
}

// Upload enqueues and times an upload.
func (t *Trace) Upload(stream Stream, name string, dst Ptr, src []byte) {
	t.time(stream, Span{Kind: UploadSpan, Name: name, Bytes: int64(len(src))}, func() { stream.Upload(dst, src) })
}

// Download enqueues and times a download.
func (t *Trace) Download(stream Stream, name string, dst []byte, src Ptr) {
	t.time(stream, Span{Kind: DownloadSpan, Name: name, Bytes: int64(len(dst))}, func() { stream.Download(dst, src) })
}

// Add records an interval that the host has timed.
func (t *Trace) Add(span Span) { t.spans = append(t.spans, span) }

func (t *Trace) time(stream Stream, span Span, enqueue func()) {
	if t == nil {
		enqueue()
		return
	}
	start := stream.Record()
	enqueue()
	t.pending = append(t.pending, interval{span, start, stream.Record()})
}

// Spans returns the intervals so far, whose streams must have passed them. It
// leaves out any whose work failed, and all of them until there is an anchor.
func (t *Trace) Spans() []Span {
	if t.anchor == nil {
		return nil
	}
	for _, i := range t.pending {
		start, startErr := i.start.Since(t.anchor)
		end, endErr := i.end.Since(t.anchor)
		if startErr == nil && endErr == nil {
			i.span.Start, i.span.End = t.anchorTime.Add(start), t.anchorTime.Add(end)
			t.spans = append(t.spans, i.span)
		}
	}
	t.freePending()
	return t.spans
}

// Free releases the trace's events.
func (t *Trace) Free() {
	t.freePending()
	if t.anchor != nil {
		t.anchor.Free()
		t.anchor = nil
	}
}

func (t *Trace) freePending() {
	for _, i := range t.pending {
		i.start.Free()
		i.end.Free()
	}
	t.pending = nil
}
