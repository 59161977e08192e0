package intake

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	sha256 "github.com/minio/sha256-simd" // see r1cs.System.Digest
	"google.golang.org/grpc/codes"

	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// MaxRequestID is in bytes. Curio's longest ids have about 60.
const MaxRequestID = 1024

// A Request is an encoded SubmitProofRequest that has room in its queue. It is kept as it came,
// outside the Go heap, so that it costs its size and no more, and so that a prover newer than
// the front gets every field. Its methods are safe for concurrent use.
type Request struct {
	Call
	// Exact says that the caller is one of kiln's own clients.
	Exact bool
	// Sectors tells a PoSt's partition from the others, to which Curio gives the same id.
	Sectors string
	// Digest is a collision-resistant hash of the whole request.
	Digest [sha256.Size]byte

	room  *place
	taken atomic.Bool

	mu       sync.RWMutex
	released bool
	buffer   []byte
	message  []byte // within buffer
}

type requestKey struct{}

// Take returns the request of a call that came through Guard, and makes the caller
// responsible for releasing it. It returns nil if the call is already over.
func Take(ctx context.Context) *Request {
	if r, ok := ctx.Value(requestKey{}).(*Request); ok && !r.taken.Swap(true) {
		return r
	}
	return nil
}

// receive reads the rest of a request, and checks all but its vanilla proofs. As with cuzk, a
// bad one of those makes a job that fails, and not a gRPC error.
func (r *Request) receive(h head, body io.Reader, wrapped bool) (err error) {
	if r.buffer, err = hostmem.Alloc(int(h.size)); err != nil {
		return refusal{codes.ResourceExhausted, err}
	}
	if err := h.readRest(body, r.buffer); err != nil {
		return dropped(err)
	}
	if r.message = r.buffer; wrapped {
		if r.message, err = cuzk.Unwrap(r.buffer); err != nil {
			return err
		} else if r.message == nil {
			return errors.New("submit is missing")
		}
	}
	req, err := cuzk.DecodeRequest(r.message)
	if err != nil {
		return err
	}
	kind := fil.Kind(req.GetProofKind())
	if kind < fil.PoRep || kind > fil.WinningPoSt {
		return fmt.Errorf("proof_kind is %d, and must be from 1 to 4", int(kind))
	}
	if r.Kind, r.RequestID, r.Exact = kind, req.GetRequestId(), req.GetExact() != nil; len(r.RequestID) > MaxRequestID {
		return fmt.Errorf("request_id has %d bytes, and may have %d", len(r.RequestID), MaxRequestID)
	}
	r.Sectors, r.Digest = describeSectors(req), digestOf(r.message)
	return nil
}

// digestOf hashes a piece at a time, as the garbage collector cannot interrupt one.
func digestOf(message []byte) [sha256.Size]byte {
	hash := sha256.New()
	for piece := range slices.Chunk(message, 1<<20) {
		hash.Write(piece)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// describeSectors returns text such as "17..4410 (2349)": a PoSt's first and last sector, and
// how many it has. A vanilla proof in bincode, as the nodes send it, starts with its sector's number.
func describeSectors(req *pb.SubmitProofRequest) string {
	proofs := req.GetVanillaProofs()
	if !fil.Kind(req.GetProofKind()).IsPoSt() || len(proofs) == 0 {
		return ""
	}
	number := func(proof []byte) any {
		if len(proof) < 8 {
			return "?"
		}
		return binary.LittleEndian.Uint64(proof)
	}
	if len(proofs) == 1 {
		return fmt.Sprint(number(proofs[0]))
	}
	return fmt.Sprintf("%v..%v (%d)", number(proofs[0]), number(proofs[len(proofs)-1]), len(proofs))
}

// Open returns a reader of the request, which fails once that is released.
func (r *Request) Open() *io.SectionReader {
	return io.NewSectionReader(r, 0, int64(len(r.message)))
}

// ReadAt is for Open.
func (r *Request) ReadAt(p []byte, offset int64) (int, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.released {
		return 0, fs.ErrClosed
	}
	return copy(p, r.message[offset:]), nil
}

// Away tells the gate that the request's job waits for the fallback, until back is called.
func (r *Request) Away() (back func()) {
	r.room.queues.change(func() { r.room.away++ })
	return func() { r.room.queues.change(func() { r.room.away-- }) }
}

// Release frees the request and its room. It may be called again.
func (r *Request) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.released {
		hostmem.Free(r.buffer)
		r.room.leave()
		r.released = true
	}
}
