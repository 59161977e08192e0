package backend

import (
	"context"
	"errors"
	"io"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// A Deriver is a device that computes the derived form of keys, and proves with it.
// Other devices take only the plain form.
type Deriver interface {
	// Derive leaves H' and L' at the start of the request's file, encoded as in a key file. It goes
	// on from the file's checkpoint if it can. In the end it reads them back and checks them against
	// the plain key, so they are sound if it returns nil, whatever the file held before.
	Derive(ctx context.Context, req DeriveRequest) error
}

// ErrWrongPoints is wrapped by Derive's error if the file's points are not what its checkpoint says.
var ErrWrongPoints = errors.New("wrong points")

// A DeriveRequest describes a key to derive.
type DeriveRequest struct {
	System *r1cs.System
	Source frontend.Reader // in the plain form
	File   UnfinishedFile
	// Checked is given all of H' and then all of L', in order, as the check reads them.
	Checked io.Writer
	Watcher DeriveWatcher
}

// A DeriveWatcher shows a derivation to the user.
type DeriveWatcher interface {
	// Progress is told the work done, that of earlier runs included, in no particular unit.
	Progress(done, total int64)
	Notef(format string, args ...any)
}

// An UnfinishedFile holds a derivation's points, and outlasts the process. Reads and writes may be
// concurrent.
type UnfinishedFile interface {
	io.ReaderAt
	io.WriterAt
	Name() string
	// Resize fails if the disk lacks the room.
	Resize(bytes int64) error
	// Checkpoint returns the last one that was recorded for this key and circuit, or else zero.
	Checkpoint() Checkpoint
	// Record makes all writes durable, and then the checkpoint.
	Record(Checkpoint) error
}

// A Checkpoint says how far a derivation has come.
type Checkpoint struct {
	// Pieces and Window fix the list of steps and the layout of the file. Steps counts those done.
	Pieces, Window, Steps uint32
	// Complete means that only the check is left, and the other fields mean nothing.
	Complete bool
}

// CheckpointVersion changes with the meaning of a checkpoint: its encoding, the steps, or the layout.
const CheckpointVersion = 1

// HasWork reports whether going on from the checkpoint saves anything.
func (c Checkpoint) HasWork() bool { return c.Steps > 0 || c.Complete }
