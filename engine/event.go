package engine

import (
	"time"

	"github.com/kilnzk/kiln/internal/device"
)

// An Event is one step of a job, a key or a device. Config.OnEvent receives them.
type Event struct {
	Kind EventKind
	Time time.Time // when it happened, which may be before it is delivered
	// Elapsed, on an event that ends an interval, is that interval's length.
	Elapsed time.Duration

	Job string // the job's ID; empty for events of a key or a device
	Tag any    // the job's Tag
	Key string // the key's name
	// KeyTag is the result of Key.Describe, on the events of a partition or a key.
	KeyTag any
	// Partition, Device (an ordinal) and Worker are -1 where they do not apply.
	// Workers are numbered across the whole engine.
	Partition, Device, Worker int

	Span        Span  // of DeviceSpan
	Done, Total int64 // bytes of KeyLoadStart and KeyProgress; partitions of JobStart and PartitionDone
	Err         error // on an event that ends an interval, why the work failed
}

// An EventKind says what happened. Later releases may add kinds.
type EventKind string

// The events of a job.
const (
	JobStart EventKind = "job_start" // it is admitted
	JobEnd   EventKind = "job_end"
)

// The events of a partition, in the order that they occur. A partition that is
// redone repeats some. WaitStart to ComputeEnd also repeat when a more urgent job
// takes the device; that ComputeEnd has an Err.
//
// A partition that waits for the rest of its group is Released early, before its DeviceSpan
// events. WaitStart to ComputeEnd may then repeat, and still name the worker that it had.
const (
	SynthStart    EventKind = "synth_start"
	SynthEnd      EventKind = "synth_end"
	Queued        EventKind = "queued"
	Pickup        EventKind = "pickup"     // a device's worker took it; Elapsed is its time in the queue
	WaitStart     EventKind = "wait_start" // for the device's semaphore
	WaitEnd       EventKind = "wait_end"
	ComputeStart  EventKind = "compute_start" // it holds the semaphore
	ComputeEnd    EventKind = "compute_end"
	DeviceSpan    EventKind = "device_span" // a transfer or kernel, reported afterwards; Time is its end
	Released      EventKind = "released"    // the worker is free; Elapsed is since Pickup
	VerifyStart   EventKind = "verify_start"
	VerifyEnd     EventKind = "verify_end"
	PartitionDone EventKind = "partition_done" // its proof is verified
)

// The events of a key on one device, and of a device.
const (
	KeyLoadStart  EventKind = "key_load_start"
	KeyProgress   EventKind = "key_progress"
	KeyLoadEnd    EventKind = "key_load_end"
	KeyEvicted    EventKind = "key_evicted"
	DeviceRetired EventKind = "device_retired" // it is out of service; Err says why
)

// A Span is an interval of work on a device. On a card it is timed by CUDA events
// and placed on the host's clock. Spans on different streams overlap.
type Span struct {
	Kind SpanKind
	// Name says what was moved or computed, such as "witness", "ntt" or "msm-h".
	// Names follow the kernels, and may change between releases.
	Name       string
	Start, End time.Time
	Bytes      int64 // of a transfer
}

// A SpanKind is the resource that a span occupies.
type SpanKind string

// The kinds of span.
const (
	UploadSpan   SpanKind = "upload"
	KernelSpan   SpanKind = "kernel"
	DownloadSpan SpanKind = "download"
)

func publicSpan(s device.Span) Span {
	kinds := [...]SpanKind{device.UploadSpan: UploadSpan, device.KernelSpan: KernelSpan, device.DownloadSpan: DownloadSpan}
	return Span{Kind: kinds[s.Kind], Name: s.Name, Start: s.Start, End: s.End, Bytes: s.Bytes}
}
