package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// ParseGateway reads a gateway's URL.
func ParseGateway(text string) (*url.URL, error) {
	gateway, err := url.Parse(text)
	if err != nil || gateway.Scheme != "http" && gateway.Scheme != "https" || gateway.Host == "" {
		return nil, errors.New("not an http or https URL, such as https://example.org/ipfs/")
	}
	return gateway, nil
}

// Address returns a file's URL at a gateway for people to read: without the user, the password and
// the query, any of which may be a token.
func Address(gateway *url.URL, file params.File) string {
	return (&url.URL{Scheme: gateway.Scheme, Host: gateway.Host, Path: gateway.Path}).JoinPath(file.CID).String()
}

// A source is one file at one gateway.
type source struct {
	*fetcher
	gateway *url.URL
	file    params.File
}

func (s source) String() string { return Address(s.gateway, s.file) }

func newClient(l limits) *http.Client {
	// HTTP/2 would put all the ranges on one TCP connection.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		Transport: &http.Transport{
			Proxy: l.proxy, Protocols: &protocols, DisableCompression: true, MaxIdleConnsPerHost: 64,
			OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
				if resp.StatusCode != http.StatusOK {
					return statusError{resp, "the proxy"}
				}
				return nil
			},
		},
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			next.Header.Del("Referer") // it has the gateway's query
			if len(before) >= 10 {
				return errRedirects
			}
			return nil
		},
	}
}

// An offer is what a gateway says of a file. The size is -1 if it does not tell.
type offer struct {
	size   int64
	ranges bool
}

// probe has little patience, unless no other gateway is left.
func (s source) probe(ctx context.Context, last bool) (o offer, err error) {
	attempts := 2
	if last {
		attempts = s.attempts
	}
	err = s.retry(ctx, attempts, func() (int64, error) {
		return 0, s.get(ctx, 0, 1, func(resp *http.Response) error {
			if _, o.size, o.ranges = contentRange(resp); resp.StatusCode == http.StatusOK {
				o.size = resp.ContentLength
			}
			return s.checkSize(o.size)
		})
	})
	return o, err
}

// checkSize refuses what cannot be the file, such as a page about maintenance. -1 is unknown.
func (s source) checkSize(size int64) error {
	if size >= 0 && !s.file.MayHave(size) {
		return fmt.Errorf("its answer has %s, and the file has %s", bytesize.Format(size), bytesize.Format(s.file.LeastBytes))
	}
	return nil
}

// contentRange returns the offset of a partial answer, and the size of the whole or else -1.
func contentRange(resp *http.Response) (first, size int64, ok bool) {
	var last int64
	_, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size)
	if err != nil || resp.StatusCode != http.StatusPartialContent || size <= 0 {
		return 0, -1, false
	}
	return first, size, true
}

// get asks for the bytes from start to end, or with an end of 0 for all, and has read take
// an answer of status 200 or 206.
func (s source) get(ctx context.Context, start, end int64, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(s.stall, func() { cancel(fmt.Errorf("it sent nothing for %v", s.stall)) })
	defer silence.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.gateway.JoinPath(s.file.CID).String(), nil)
	if err != nil {
		return final(errors.Unwrap(err)) // without the URL
	}
	if end > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, end-1))
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return statusError{resp, "it"}
	}
	resp.Body = watchedBody{resp.Body, silence, s.stall}
	return read(resp)
}

// A watchedBody runs a timer while it waits for the server, and not while the disk is written.
type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
	stall   time.Duration
}

func (b watchedBody) Read(data []byte) (int, error) {
	b.silence.Reset(b.stall)
	defer b.silence.Stop()
	return b.ReadCloser.Read(data)
}
