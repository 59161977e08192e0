// Package timeline records what the pipeline did and when, writes and reads it as
// TIMELINE log lines, and finds where the time went.
//
// A line is "TIMELINE,<ms>,<event>,<job>,<detail>". cuzk defines six events, which
// kiln writes in the same form; docs/formats.md lists those that kiln adds.
package timeline

import "time"

// A Kind is what a span was spent on. The kinds that belong to a partition are in
// the order in which it meets them.
type Kind string

// The kinds of span. In upper case, each is also the event of its line.
const (
	Input     Kind = "input"     // parsing and validating a job's vanilla proofs
	Job       Kind = "job"       // from submission to the result; Name is the key
	KeyLoad   Kind = "key_load"  // belongs to no job; Name is the key
	Synthesis Kind = "synthesis" // computing the witness
	Queue     Kind = "queue"     // waiting for a device worker
	Worker    Kind = "worker"    // held by a device worker: cuzk's GPU_START to GPU_END
	Upload    Kind = "upload"    // Name says of what
	Wait      Kind = "wait"      // waiting for the device's semaphore
	Compute   Kind = "compute"   // holding the semaphore
	Kernel    Kind = "kernel"    // Name is the kernel's
	Download  Kind = "download"  // Name says of what
	Verify    Kind = "verify"    // assembling and verifying the proof
)

// Kinds lists every kind of span, in the order above.
func Kinds() []Kind {
	return []Kind{Input, Job, KeyLoad, Synthesis, Queue, Worker, Upload, Wait, Compute, Kernel, Download, Verify}
}

// OnDevice reports whether spans of the kind have a device and a worker.
func (k Kind) OnDevice() bool {
	return k.ofPartition() && k != Synthesis && k != Queue && k != Verify
}

func (k Kind) ofPartition() bool { return k != Input && k != Job && k != KeyLoad }

// A Span is an interval of work or of waiting.
type Span struct {
	Interval
	Kind      Kind
	Name      string
	Job       string
	Partition int
	Device    int
	Worker    int
	Bytes     int64 // of a transfer
}

// A Sample is one reading of a card's sensors. A value that the card does not
// report is NaN.
type Sample struct {
	At          time.Duration
	Device      int
	Utilization float64 // percent
	Watts       float64
	RxBytes     float64 // per second, host to card
	TxBytes     float64 // per second, card to host
}

// A Timeline is the record of one run. Its times count from the engine's start.
type Timeline struct {
	Title   string
	Spans   []Span   // in no particular order
	Samples []Sample // ascending in time for each device
	// Notes tell a reader what was left out or assumed.
	Notes []string
}

// Extent returns the interval from the start of the first span to the end of the last.
func (t *Timeline) Extent() Interval {
	if len(t.Spans) == 0 {
		return Interval{}
	}
	extent := t.Spans[0].Interval
	for _, span := range t.Spans {
		extent = extent.hull(span.Interval)
	}
	return extent
}

// A PartitionID names one partition of one job.
type PartitionID struct {
	Job       string
	Partition int
}

// PartitionID returns the partition that the span belongs to.
func (s Span) PartitionID() PartitionID { return PartitionID{s.Job, s.Partition} }
