package link

import (
	"context"
	"encoding/json"
	"math"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
)

// jobHeader carries a Job, as escaped JSON.
const jobHeader = "Kiln-Job"

// A reply is a line of an answer. Only Prove's has two, of which the first is Started.
type reply[T any] struct {
	Started bool     `json:"started,omitempty"`
	Value   T        `json:"value"`
	Failure *Failure `json:"failure,omitempty"`
}

func cleartextHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// Serve answers the front until the connection ends, which ends the calls' contexts.
func Serve(conn net.Conn, p Prover) {
	mux := http.NewServeMux()
	handle(mux, "configure", p.Configure)
	handle(mux, "open", p.Open)
	handle(mux, "preload", p.Preload)
	handle(mux, "evict", p.Evict)
	handle(mux, "report", withoutArgument(p.Report))
	handle(mux, "last-report", withoutArgument(p.LastReport))
	handle(mux, "metrics", withoutArgument(p.Metrics))
	handle(mux, "chart", withoutArgument(p.Chart))
	mux.HandleFunc("POST /prove", func(w http.ResponseWriter, r *http.Request) { serveProve(w, r, p) })

	only := make(onceListener, 1)
	server := &http.Server{
		Handler: mux, Protocols: cleartextHTTP2(),
		// A request that waits to be decoded must hold up no other, so only streams have windows.
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: math.MaxInt32, MaxReceiveBufferPerConnection: math.MaxInt32, MaxReceiveBufferPerStream: 256 << 10,
		},
	}
	only <- &watchedConn{Conn: conn, closed: sync.OnceFunc(func() { close(only) })}
	_ = server.Serve(only) // always net.ErrClosed
}

func withoutArgument[Out any](f func(context.Context) (Out, error)) func(context.Context, any) (Out, error) {
	return func(ctx context.Context, _ any) (Out, error) { return f(ctx) }
}

func handle[In, Out any](mux *http.ServeMux, name string, f func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = f(r.Context(), in)
		}
		send(w, reply[Out]{Value: out, Failure: FailureOf(err)})
	})
}

// serveProve proves on a goroutine of its own. net/http would recover from a panic on this
// one, and leave the prover in a state that nobody knows.
func serveProve(w http.ResponseWriter, r *http.Request, p Prover) {
	started, done := make(chan struct{}), make(chan reply[jobs.Output], 1)
	go func() {
		var job Job
		var output jobs.Output
		text, _ := url.QueryUnescape(r.Header.Get(jobHeader)) // or else it is not JSON
		err := json.Unmarshal([]byte(text), &job)
		if err == nil {
			output, err = p.Prove(r.Context(), job, r.Body, sync.OnceFunc(func() { close(started) }))
		}
		done <- reply[jobs.Output]{Value: output, Failure: FailureOf(err)}
	}()
	select {
	case <-started:
		send(w, reply[jobs.Output]{Started: true})
		_ = http.NewResponseController(w).Flush()
		send(w, <-done)
	case last := <-done:
		send(w, last)
	}
}

func send[T any](w http.ResponseWriter, line reply[T]) {
	_ = json.NewEncoder(w).Encode(line) // fails only if the front has gone
}

// A onceListener accepts the connection in it, and then waits to be closed.
type onceListener chan net.Conn

func (l onceListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (onceListener) Close() error   { return nil }
func (onceListener) Addr() net.Addr { return &net.UnixAddr{} }

type watchedConn struct {
	net.Conn
	closed func()
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
