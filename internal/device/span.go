package device

import "time"

// A Span is an interval of work. On a card it is timed by CUDA events and placed
// on the host's clock. Spans on different streams overlap.
type Span struct {
	Kind SpanKind
	// Name is the work, such as "witness", "key", "constraints", "ntt" or
	// "msm-h". A run may have many spans of one name.
	Name       string
	Start, End time.Time
	Bytes      int64 // of a transfer
}

// A SpanKind is the resource that a span occupies.
type SpanKind int

// The kinds of span.
const (
	UploadSpan SpanKind = iota
	KernelSpan
	DownloadSpan
)
