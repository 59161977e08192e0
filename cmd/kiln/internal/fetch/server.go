package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// mostBytes bounds a file. It is twice the largest that Filecoin published, a WindowPoSt key.
const mostBytes = 128 << 30

// A server makes requests of the gateway, and repeats those that may yet succeed.
type server struct {
	client   *http.Client
	patience limits
	note     func(format string, args ...any)
}

func newServer(l limits, note func(string, ...any)) *server {
	// HTTP/2 would put all the ranges on one TCP connection.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: &protocols, DisableCompression: true, MaxIdleConnsPerHost: 64}
	return &server{&http.Client{Transport: transport}, l, note}
}

// An offer is what a gateway says of a file. The size is -1 if it does not tell.
type offer struct {
	size   int64
	ranges bool
}

func (s *server) probe(ctx context.Context, address *url.URL) (o offer, err error) {
	err = s.retry(ctx, address, func() (int64, error) {
		return 0, s.get(ctx, address, 0, 1, func(resp *http.Response) error {
			if _, o.size, o.ranges = contentRange(resp); resp.StatusCode == http.StatusOK {
				o.size = resp.ContentLength
			}
			return nil
		})
	})
	if err == nil && o.size > mostBytes {
		err = fmt.Errorf("%w: %s offers %s, and no key is so large", ErrGateway, address.Redacted(), bytesize.Format(o.size))
	}
	return o, err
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

// A finalError is one that no retry would help.
type finalError struct{ error }

// A busyError is an answer that asks for a retry, perhaps after a while.
type busyError struct {
	error
	after time.Duration
}

// get asks for the bytes from start to end, or with an end of 0 for all, and has read take
// an answer of status 200 or 206.
func (s *server) get(ctx context.Context, address *url.URL, start, end int64, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(s.patience.stall, func() { cancel(fmt.Errorf("it sent nothing for %v", s.patience.stall)) })
	defer silence.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return finalError{err}
	}
	if end > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, end-1))
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return errors.Unwrap(err) // the caller names the URL
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= 500:
		return busyError{errors.New("it answered " + resp.Status), retryAfter(resp)}
	case code != http.StatusOK && code != http.StatusPartialContent:
		return finalError{fmt.Errorf("%w: %s answered %s", ErrGateway, address.Redacted(), resp.Status)}
	}
	resp.Body = watchedBody{resp.Body, silence, s.patience.stall}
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

func retryAfter(resp *http.Response) time.Duration {
	text := resp.Header.Get("Retry-After")
	if when, err := http.ParseTime(text); err == nil {
		return time.Until(when)
	}
	seconds, _ := strconv.ParseUint(text, 10, 32)
	return time.Duration(seconds) * time.Second
}

// retry repeats an attempt, which returns how far it has come, for as long as that grows.
func (s *server) retry(ctx context.Context, address *url.URL, attempt func() (reached int64, err error)) error {
	var furthest int64
	for failures := 1; ctx.Err() == nil; failures++ {
		reached, err := attempt()
		if final, ok := errors.AsType[finalError](err); ok || err == nil {
			return final.error
		}
		if reached > furthest {
			furthest, failures = reached, 1
		}
		if ctx.Err() != nil {
			break
		}
		if failures == s.patience.attempts {
			return fmt.Errorf("%w: %s, %d times in a row: %w", ErrGateway, address.Redacted(), failures, err)
		}
		busy, _ := errors.AsType[busyError](err)
		wait := min(max(busy.after, s.patience.firstPause<<(failures-1)), s.patience.mostPause)
		s.note("%s: %v; trying again in %v", address.Host, err, wait.Round(time.Millisecond))
		_ = pause(ctx, wait)
	}
	return ctx.Err()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
