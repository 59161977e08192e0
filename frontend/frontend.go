// Package frontend is the interface through which a kind of circuit reaches kiln's engine. A front end
// opens a key, assigns witnesses, and turns sums into proofs. The engine does the rest, on whichever
// device: it computes the quotient, and the multi-scalar multiplications (the sums) that the key
// describes. The circuits of package synth and of the gnark module both come this way.
//
// Points and scalars cross the interface as bytes, in gnark-crypto's in-memory form: little-endian
// words in Montgomery form. A point is affine, and all zero for the identity. [Bytes] and [Values]
// convert slices without copying.
package frontend

import (
	"context"
	"errors"

	"github.com/kilnzk/kiln/internal/device"
)

// A Job is some partitions under one key, each of which yields a proof. Its methods are called
// concurrently, on the engine's goroutines, and a panic or runtime.Goexit in one becomes an error.
type Job interface {
	Partitions() int
	// KeyOwner returns a comparable value that identifies the job's key beyond its name. While the engine
	// holds a key, it refuses the jobs that give the same name but return another value, or are of
	// another type.
	KeyOwner() any
	// Open is called when a job needs its key and no device holds it. Jobs that give the same name share
	// what the first one opened. If it fails, the job's error matches engine.ErrBadKey.
	Open(ctx context.Context, options OpenOptions) (*Key, error)
	// Assign computes a partition's witness in buf, on about the given number of threads. buf is
	// page-aligned, has the key's WitnessBytes, and is not cleared. If it fails, the job's error matches
	// engine.ErrBadInput. A partition may be assigned more than once.
	Assign(ctx context.Context, key *Key, partition int, buf []byte, threads int) (Witness, error)
}

// OpenOptions say which forms of a key the engine takes.
type OpenOptions struct {
	// Derived allows a key whose H is in the basis [Derived].
	Derived bool
}

// A Key is an opened proving key. It must not change.
type Key struct {
	KeySpec
	// Data is for the front end's own use. The engine ignores it.
	Data any

	// HeapBytes estimates the Go heap that one Assign holds beside its buffer.
	HeapBytes int
	// Serial, if set, reports whether an Assign would now keep few cores busy, so that more should run at
	// once. It must not block.
	Serial func() bool
	// Insecure marks a key whose trapdoor is public, for which the engine logs a warning.
	Insecure bool
	// Form is shown in the status. DerivedFrom, if set, is logged as the source of a derived form.
	Form, DerivedFrom string
}

// A Witness is a partition's assignment. Its buffer stays unchanged while its methods are called.
type Witness interface {
	// Finish makes the proof from one sum for each of the key's queries, and must verify it. After
	// an error the engine finds out whether the witness, the key or a card was wrong, and may call
	// Finish again.
	Finish(sums [][]byte) (proof []byte, err error)
	// Check is called when Finish has failed, and says why if the witness is at fault.
	Check(ctx context.Context) error
}

// ErrAssignAgain is how a Check says that the witness is wrong, and that another Assign would correct
// that or find the reason. The engine allows it once for a partition.
var ErrAssignAgain = errors.New("the witness must be assigned again")

// Bytes views a slice of points or scalars as bytes.
func Bytes[T any](values []T) []byte { return device.Bytes(values) }

// Values views 8-byte-aligned bytes as points or scalars.
func Values[T any](bytes []byte) []T { return device.Values[T](bytes) }
