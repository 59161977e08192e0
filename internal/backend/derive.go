package backend

import (
	"context"
	"io"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// A Deriver is a device that computes the derived form of keys, and proves with it.
// Other devices take only the plain form.
type Deriver interface {
	// Derive computes H' and L', and checks them against the plain key. What it has
	// written is sound only if it returns nil.
	Derive(ctx context.Context, req DeriveRequest) error
}

// A DeriveRequest describes a key to derive.
type DeriveRequest struct {
	System *r1cs.System
	Source frontend.Reader // in the plain form
	// Write is given all of H' and then all of L', in order and in pieces that it must
	// not keep, encoded as in a key file.
	Write func(encoded []byte) error
	// Scratch must be able to hold L' from ScratchOffset on. It may be where Write puts L', since a point is
	// written only after its place in Scratch has been read for the last time.
	Scratch       Scratch
	ScratchOffset int64
	// Progress, if set, is told the work done, in no particular unit.
	Progress func(done, total int64)
}

// A Scratch is temporary storage, such as a file, for data too large for RAM. It is
// safe for concurrent use.
type Scratch interface {
	Put(data []byte, offset int64) error
	io.ReaderAt
}
