// Package intake caps the memory that requests hold, by deciding on each one
// before its payload is read.
//
// grpc-go reads and decodes a whole message before any interceptor runs, so a
// refusal from there would come after the memory is spent. The Gate sits in front
// of grpc-go's HTTP handler instead, where the first bytes of a request tell its
// size and its kind of proof.
package intake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

const (
	// decoders is the number of a class's requests that are decoded at once.
	// Decoding takes several times a request's size, which this keeps bounded.
	decoders = 2
	// smallCall caps the calls that carry no vanilla proof.
	smallCall = 256 << 10
	// An upload must end within uploadGrace plus the time that it takes at
	// slowestRate, so that a stalled client cannot keep its share for ever.
	uploadGrace = 30 * time.Second
	slowestRate = 1 << 20 // bytes a second
)

// Options configure a Gate.
type Options struct {
	// Message is the size of the largest request.
	Message int64
	// Held is the most that each class's requests may hold together.
	Held [jobs.Classes]int64
	// Refused is told of each request that is turned away.
	Refused func(class jobs.Class, reason error)
	// Dropped is told of each upload that stalls or breaks off.
	Dropped func(peer string, reason error)
}

// A Gate admits or refuses requests. It is safe for concurrent use.
type Gate struct {
	opts     Options
	decoding [jobs.Classes]*semaphore.Weighted

	mu   sync.Mutex
	held [jobs.Classes]int64
}

// NewGate returns a gate that holds nothing yet.
func NewGate(opts Options) *Gate {
	g := &Gate{opts: opts}
	for class := range g.decoding {
		g.decoding[class] = semaphore.NewWeighted(decoders)
	}
	return g
}

// Held returns the bytes that each class's requests hold now.
func (g *Gate) Held() [jobs.Classes]int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held
}

// Guard puts the gate in front of a gRPC server. The server's Prove and
// SubmitProof find their request's Hold with Take.
func (g *Gate) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case pb.ProvingEngine_Prove_FullMethodName, pb.ProvingEngine_SubmitProof_FullMethodName:
			g.admit(w, r, next)
		default:
			http.MaxBytesHandler(next, smallCall).ServeHTTP(w, r)
		}
	})
}

func (g *Gate) admit(w http.ResponseWriter, r *http.Request, next http.Handler) {
	deadline := http.NewResponseController(w).SetReadDeadline // never fails on net/http's own writers
	_ = deadline(time.Now().Add(uploadGrace))
	head, err := readHead(r.Body)
	if err != nil {
		g.drop(w, r, err)
		return
	}
	wrapped := r.URL.Path == pb.ProvingEngine_Prove_FullMethodName
	class := jobs.ClassOf(head.kind(wrapped))
	hold, err := g.reserve(class, head.size)
	if err != nil {
		g.refuse(w, class, err)
		return
	}
	defer hold.releaseUnlessTaken()

	_ = deadline(time.Now().Add(uploadGrace + time.Duration(head.size/slowestRate)*time.Second))
	frame, err := head.readRest(r.Body)
	if err != nil {
		g.drop(w, r, err)
		return
	}
	if err := checkFields(frame[frameHeader:], wrapped); err != nil {
		g.refuse(w, class, err)
		return
	}
	// The message has left the connection, so this wait does not use up the flow-control
	// window that it shares with more urgent calls.
	if err := hold.startDecoding(r.Context()); err != nil {
		answer(w, codes.Canceled, err)
		return
	}
	r = r.WithContext(context.WithValue(r.Context(), holdKey{}, hold))
	r.Body = io.NopCloser(&net.Buffers{frame}) // which lets go of what has been read
	next.ServeHTTP(w, r)
}

// drop answers a call whose message did not arrive.
func (g *Gate) drop(w http.ResponseWriter, r *http.Request, err error) {
	code := codes.Unavailable
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the upload stalled: it may take %v, and a second more for each %s; try again",
			uploadGrace, bytesize.Format(slowestRate))
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		code, err = codes.InvalidArgument, errors.New("the request ends before the length that it states")
	default:
		err = fmt.Errorf("the upload broke off: %w", err)
	}
	g.opts.Dropped(r.RemoteAddr, err)
	answer(w, code, err)
}

func (g *Gate) refuse(w http.ResponseWriter, class jobs.Class, reason error) {
	g.opts.Refused(class, reason)
	if !errors.Is(reason, jobs.ErrFull) {
		w.Header().Set(cuzk.RetryTrailer, cuzk.NeverRetry)
	}
	answer(w, codes.ResourceExhausted, reason)
}

func (g *Gate) reserve(class jobs.Class, size int64) (*Hold, error) {
	if size > g.opts.Message {
		return nil, fmt.Errorf("the request is %s, and the limit is %s (limits.max_message_size)",
			bytesize.Format(size), bytesize.Format(g.opts.Message))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held[class]+size > g.opts.Held[class] {
		return nil, fmt.Errorf("%w: %v requests hold %s of %s (limits.max_queued_bytes), and this one is %s; try again later",
			jobs.ErrFull, class, bytesize.Format(g.held[class]), bytesize.Format(g.opts.Held[class]), bytesize.Format(size))
	}
	g.held[class] += size
	return &Hold{gate: g, class: class, size: size}, nil
}

// answer sends gRPC's "trailers-only" response.
func answer(w http.ResponseWriter, code codes.Code, reason error) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape(reason.Error()))
	w.WriteHeader(http.StatusOK)
}
