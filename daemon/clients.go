package daemon

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/listen"
)

// clientStatus describes a connection. A node with a mistyped address says nothing, so its
// absence here may be the only sign.
type clientStatus struct {
	Peer      string  `json:"peer"`
	Connected float64 `json:"connected_secs"`
	// Calls counts those of Prove and SubmitProof, and OpenCalls those of them that are unanswered.
	Calls     uint64 `json:"calls"`
	OpenCalls int64  `json:"open_calls"`
}

type connection struct {
	conn  net.Conn
	peer  string
	since time.Time
	calls atomic.Uint64
	open  atomic.Int64
}

// A clientTable follows an HTTP server's connections. Its zero value is ready for concurrent use.
type clientTable struct {
	mu          sync.Mutex
	connections []*connection // oldest first
}

type connectionKey struct{}

// connected is the server's ConnContext.
func (t *clientTable) connected(ctx context.Context, conn net.Conn) context.Context {
	c := &connection{conn: conn, peer: listen.Peer(conn), since: time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connections = append(t.connections, c)
	return context.WithValue(ctx, connectionKey{}, c)
}

// changed is the server's ConnState.
func (t *clientTable) changed(conn net.Conn, now http.ConnState) {
	if now == http.StateClosed {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.connections = slices.DeleteFunc(t.connections, func(c *connection) bool { return c.conn == conn })
	}
}

func (t *clientTable) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c := connectionOf(r); intake.CarriesRequest(r) {
			c.calls.Add(1)
			c.open.Add(1)
			defer c.open.Add(-1)
		}
		next.ServeHTTP(w, r)
	})
}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

func peerOf(r *http.Request) string { return connectionOf(r).peer }

func (t *clientTable) list() []clientStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	list := []clientStatus{}
	for _, c := range t.connections {
		list = append(list, clientStatus{c.peer, time.Since(c.since).Seconds(), c.calls.Load(), c.open.Load()})
	}
	return list
}
