package probe

import (
	"time"

	"github.com/kilnzk/kiln/internal/device"
)

// An Event is one step of the pipeline.
type Event struct {
	Kind EventKind
	Time time.Time
	// Elapsed, on an event that ends an interval, is that interval's length.
	Elapsed time.Duration

	Job string // empty for events of a key or a device
	Key string
	// Partition, Device (an ordinal) and Worker are -1 where they do not apply.
	// Workers are numbered across the whole engine.
	Partition, Device, Worker int

	Span        device.Span // of DeviceSpan
	Done, Total int64       // bytes of KeyProgress; partitions of JobStart and PartitionDone
	Err         error       // on an event that ends an interval, why the work failed
}

// An EventKind says what happened.
type EventKind int

// The kinds of event. Those of a partition are in the order that they occur; a
// partition that is redone repeats some.
const (
	JobStart EventKind = iota // admitted
	JobEnd

	SynthStart
	SynthEnd
	Queued
	Pickup // a device's worker has taken the partition; Elapsed is its time in the queue
	// WaitStart and WaitEnd enclose the wait for the semaphore, and ComputeStart
	// and ComputeEnd the time that it is held. All four repeat after a ComputeEnd
	// whose Err is backend.ErrPreempted.
	WaitStart
	WaitEnd
	ComputeStart
	ComputeEnd
	DeviceSpan // reported after the run, with Time at the span's end
	Released   // the result is collected and the worker is free; Elapsed is since Pickup
	VerifyStart
	VerifyEnd
	PartitionDone // its proof is verified

	KeyLoadStart
	KeyProgress
	KeyLoadEnd
	KeyEvicted
	DeviceRetired // Err says why
)
