// Package scheme is all that the engine needs of a job's mathematics. It names no
// constraint system, witness layout or curve, so one pipeline serves them all.
package scheme

import (
	"context"

	"github.com/kilnzk/kiln/internal/backend"
)

// A Job is some partitions under one key. Its methods are called concurrently.
type Job interface {
	Partitions() int
	// Open is called when a job needs its key and no device holds it. Jobs that name the
	// same key share what the first one opened. The key takes a form that all the
	// devices can use.
	Open(ctx context.Context, devices []backend.Device) (Key, error)
	// Assign computes a partition's witness in buf, which is page-aligned and has the key's
	// WitnessBytes. Its error blames the job's input. It may be called again.
	Assign(ctx context.Context, key Key, partition int, buf []byte, threads int) (Witness, error)
}

// A Key is an opened proving key and its circuit. It completes the requests that it is given.
type Key interface {
	Info() KeyInfo
	Plan(dev backend.Device, request backend.KeyRequest) (backend.Placement, error)
	Load(ctx context.Context, dev backend.Device, request backend.KeyRequest) (backend.Key, error)
}

// SmallLogDomain is the log2 of the largest domain of a small key.
const SmallLogDomain = 20

// KeyInfo describes an opened key.
type KeyInfo struct {
	WitnessBytes int
	// HeapBytes estimates the Go heap that one Assign holds beside its buffer.
	HeapBytes int
	// Serial says that one Assign keeps few cores busy, so that more should run at once.
	Serial bool
	// Small says that a card keeps a workspace and memory in reserve for keys of its size.
	Small    bool
	Insecure bool
	// Form is for people to read. DerivedFrom names the source of a derived form.
	Form, DerivedFrom string
}

// A Witness is a partition's assignment, in the buffer that Assign was given.
type Witness interface {
	// Stage is backend.Key.Stage.
	Stage(key backend.Key, grouping backend.Grouping) backend.Run
	// Collect takes the result of a run that Stage returned, once that has computed.
	Collect(run backend.Run) (Result, error)
	// Check says which constraint the witness does not satisfy.
	Check(ctx context.Context) error
}

// A Result is what a device computed for a witness.
type Result interface {
	// Finish assembles the proof, and verifies it. The witness must still exist.
	Finish() (proof []byte, err error)
	// Equal compares two results for one partition.
	Equal(other Result) bool
}
