package engine

import (
	"context"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/synth"
)

// A Key names a circuit and its proving key.
type Key struct {
	// Name identifies the key within an engine: jobs that give the same name share
	// what the first one opened.
	Name string
	// Open returns the circuit and its key. The engine calls it when a job needs
	// the key and no device holds it. The context ends when the engine closes.
	Open func(ctx context.Context) (*synth.Circuit, *groth16.ProvingKey, error)
	// Describe, if set, is called when Open has succeeded. Its result identifies what was opened, and is
	// returned in Result.KeyTag, Event.KeyTag and KeyStatus.Tag.
	Describe func() any
}

// A Priority orders jobs. Within one priority the oldest job goes first, except
// that at PriorityHigh and PriorityCritical the jobs that have a due time, from
// Job.Due or their context's deadline, go before the others, earliest first.
type Priority int

// The priorities. PriorityHigh and PriorityCritical each have workers of their
// own, and take a device from less urgent work between two kernel batches.
// PriorityCritical also has host memory in reserve.
const (
	PriorityLow Priority = iota - 1
	PriorityNormal
	PriorityHigh
	PriorityCritical
)

// A Job is a list of partitions to prove under one key.
type Job struct {
	// ID labels the job in logs and events. It need not be unique; the default is
	// a serial number.
	ID         string
	Key        Key
	Priority   Priority
	Partitions []Partition

	// Due, if set, acts like a deadline of the job's context in ordering the job and in logging a
	// warning, but does not cancel it. The earlier of the two counts.
	Due time.Time
	// Device, if set, confines the job to the device with this ordinal.
	Device *int
	// Tag is any value of the caller's. It is returned in events and in the status.
	Tag any
}

// A Partition is one instance of a circuit, which yields one proof.
type Partition struct {
	// Define assigns the circuit's variables. It may be called more than once,
	// but not after Prove has returned.
	Define synth.Definition
	// Inputs are the public inputs, without the constant one, that the proof must
	// be valid for. If nil, they are those that Define assigns.
	Inputs []fr.Element
}

// A Result is a finished job.
type Result struct {
	// Proofs holds a verified proof for each partition, in the job's order.
	Proofs  []groth16.Proof
	Timings Timings
	// KeyTag is the result of Key.Describe for the key that made the proofs.
	KeyTag any
}

// Timings say where a job's time went. The stages of different partitions
// overlap, so their sum can exceed Total.
type Timings struct {
	KeyLoad time.Duration // until the key was ready on a device
	// Queue is all the time after that in which no partition was being synthesized,
	// computed, collected or verified: the job waited for memory, a worker or a device.
	Queue time.Duration
	// These three are summed over the partitions.
	Synthesis time.Duration
	Compute   time.Duration // holding a device's semaphore
	Verify    time.Duration // assembling and verifying
	Total     time.Duration
}
