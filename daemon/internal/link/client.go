package link

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// host is never resolved, since the connection is given.
const host = "prover.invalid:80"

// A client is the front's end of a link.
type client struct{ conn *http.ClientConn }

// Dial returns the prover at the other end of conn. Its errors are a *Failure or match
// ErrBroken. Closing conn ends its calls.
func Dial(ctx context.Context, conn net.Conn) (Prover, error) {
	transport := &http.Transport{
		Protocols:   cleartextHTTP2(),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	c, err := transport.NewClientConn(ctx, "http", host)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return client{c}, nil
}

func (c client) Configure(ctx context.Context, setup Setup) (Plan, error) {
	return call[Plan](ctx, c, "configure", setup)
}

func (c client) Open(ctx context.Context, leftOut LeftOut) (Report, error) {
	return call[Report](ctx, c, "open", leftOut)
}

func (c client) Preload(ctx context.Context, circuit string) (*pb.PreloadSrsResponse, error) {
	return call[*pb.PreloadSrsResponse](ctx, c, "preload", circuit)
}

func (c client) Evict(ctx context.Context, circuit string) (*pb.EvictSrsResponse, error) {
	return call[*pb.EvictSrsResponse](ctx, c, "evict", circuit)
}

func (c client) Report(ctx context.Context) (Report, error) {
	return call[Report](ctx, c, "report", nil)
}

func (c client) LastReport(ctx context.Context) (Report, error) {
	return call[Report](ctx, c, "last-report", nil)
}

func (c client) Metrics(ctx context.Context) (string, error) {
	return call[string](ctx, c, "metrics", nil)
}

func (c client) Chart(ctx context.Context) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, "chart", nil)
}

func (c client) Prove(ctx context.Context, job Job, request io.Reader, started func()) (jobs.Output, error) {
	text, _ := json.Marshal(job) // it holds nothing that JSON lacks
	return exchange[jobs.Output](ctx, c, "prove", http.Header{jobHeader: {url.QueryEscape(string(text))}}, request, started)
}

func call[Out any](ctx context.Context, c client, name string, in any) (Out, error) {
	text, _ := json.Marshal(in) // as in Prove
	return exchange[Out](ctx, c, name, http.Header{}, bytes.NewReader(text), func() {})
}

func exchange[Out any](ctx context.Context, c client, name string, header http.Header, body io.Reader, started func()) (none Out, err error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+host+"/"+name, body) // the URL is valid
	request.Header = header
	response, err := c.conn.RoundTrip(request)
	if err != nil {
		return none, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; started() {
		var line reply[Out]
		switch err := lines.Decode(&line); {
		case err != nil:
			return none, fmt.Errorf("%w: %w", ErrBroken, err)
		case line.Failure != nil:
			return none, line.Failure
		case !line.Started:
			_, _ = io.Copy(io.Discard, response.Body) // or closing it would reset the stream
			return line.Value, nil
		}
	}
}
