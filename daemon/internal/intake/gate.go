// Package intake caps the memory that requests hold, by making each wait for room in its
// queue before its payload is read.
//
// grpc-go reads and decodes a whole message before any interceptor runs, so a wait there
// would come after the memory is spent. The Gate sits in front of grpc-go's HTTP handler
// instead, where the first bytes of a request tell its size and its kind of proof. The rest
// of a waiting request stays with its caller, held back by HTTP/2's flow control.
package intake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/kilnzk/kiln/daemon/internal/fallback"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

const (
	// smallCall caps the calls that carry no vanilla proof.
	smallCall = 256 << 10
	// An upload of which nothing arrives for stallTime is dropped, so that a stalled client
	// cannot keep its room for ever. One that moves may take any time.
	stallTime = 30 * time.Second
)

// ErrDropped marks a request whose upload stalled or broke off.
var ErrDropped = errors.New("the upload was dropped")

// A Call is what the gate knows of a call from its first bytes.
type Call struct {
	Peer      string
	Arrived   time.Time
	Kind      fil.Kind // zero if the request names none
	RequestID string
	// Forwarded marks a call from a daemon whose fallback this one is.
	Forwarded bool
}

// A Gate admits requests as their queues have room. It is safe for concurrent use.
type Gate struct {
	queues
	unserved func(Call, error)
}

// NewGate returns a gate that holds nothing yet. unserved is told of each call that ends there.
func NewGate(limits Limits, unserved func(call Call, reason error)) *Gate {
	return &Gate{queues{limits: limits}, unserved}
}

// Guard puts the gate in front of a gRPC server. The server's Prove and SubmitProof are given
// an empty message, and find the request with Take. peer names a call's sender.
func (g *Gate) Guard(next http.Handler, peer func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !CarriesRequest(r) {
			http.MaxBytesHandler(next, smallCall).ServeHTTP(w, r)
			return
		}
		call := Call{Peer: peer(r), Arrived: time.Now(), Forwarded: r.Header.Get(fallback.Header) != ""}
		request, err := g.admit(w, r, &call)
		if err != nil {
			g.unserved(call, err)
			answer(w, err)
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), requestKey{}, request))
		r.Body = io.NopCloser(bytes.NewReader(make([]byte, frameHeader)))
		next.ServeHTTP(w, r)
		if Take(r.Context()) != nil {
			request.Release()
			g.unserved(call, errors.New("the call ended before its job began"))
		}
	})
}

// CarriesRequest reports whether a call is of Prove or SubmitProof.
func CarriesRequest(r *http.Request) bool {
	return r.URL.Path == pb.ProvingEngine_Prove_FullMethodName || r.URL.Path == pb.ProvingEngine_SubmitProof_FullMethodName
}

// admit fills in call as far as the request tells.
func (g *Gate) admit(w http.ResponseWriter, r *http.Request, call *Call) (*Request, error) {
	body := &movingReader{body: r.Body, setDeadline: http.NewResponseController(w).SetReadDeadline}
	head, err := readHead(body)
	body.rest()
	switch {
	case err != nil:
		return nil, dropped(err)
	case head.compressed():
		return nil, refusal{codes.Unimplemented, errors.New("the request is compressed: send it as it is")}
	}
	isProve := r.URL.Path == pb.ProvingEngine_Prove_FullMethodName
	call.Kind, call.RequestID = head.peek(isProve)
	room, err := g.enter(r.Context(), *call, head.size, isProve)
	if err != nil {
		return nil, err
	}
	request := &Request{Call: *call, room: room}
	err = request.receive(head, body, isProve)
	body.rest()
	if *call = request.Call; err != nil {
		request.Release()
		return nil, err
	}
	return request, nil
}

// A movingReader fails a read that gets nothing for stallTime.
type movingReader struct {
	body        io.Reader
	setDeadline func(time.Time) error // never fails on net/http's own writers
	deadline    time.Time
}

func (m *movingReader) Read(p []byte) (int, error) {
	const slack = time.Second // spares most reads the cost of moving the deadline
	if time.Until(m.deadline) < stallTime {
		m.deadline = time.Now().Add(stallTime + slack)
		_ = m.setDeadline(m.deadline)
	}
	return m.body.Read(p)
}

// rest stops the clock until the next read.
func (m *movingReader) rest() {
	m.deadline = time.Time{}
	_ = m.setDeadline(m.deadline)
}

// A refusal is an error with the code that its caller gets.
type refusal struct {
	code codes.Code
	error
}

func (r refusal) Unwrap() error { return r.error }

// dropped explains a failed read of a request.
func dropped(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusal{codes.Unavailable, fmt.Errorf("%w: it stalled, with no byte in %v; try again", ErrDropped, stallTime)}
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return refusal{codes.InvalidArgument, fmt.Errorf("%w: the request ends before the length that it states", ErrDropped)}
	}
	return refusal{codes.Unavailable, fmt.Errorf("%w: it broke off: %w", ErrDropped, err)}
}

// answer sends gRPC's "trailers-only" response.
func answer(w http.ResponseWriter, err error) {
	code := codes.InvalidArgument
	if r, ok := errors.AsType[refusal](err); ok {
		code = r.code
	}
	if errors.Is(err, errTooLarge) {
		w.Header().Set(cuzk.RetryTrailer, cuzk.NeverRetry)
	}
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape(err.Error()))
	w.WriteHeader(http.StatusOK)
}
