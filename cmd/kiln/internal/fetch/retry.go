package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/kilnzk/kiln/internal/sys/wait"
)

// retry repeats an attempt, which returns how far it has come. It goes on at once while that grows,
// and otherwise pauses, and gives up after so many attempts in a row.
func (s source) retry(ctx context.Context, attempts int, attempt func() (reached int64, err error)) error {
	var furthest int64
	for failures := 0; ; {
		reached, err := attempt()
		if local, ok := errors.AsType[finalError](err); ok || err == nil {
			return local.error
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if remedy, kind := lasting(err); kind != nil {
			return fmt.Errorf("%w: %v: %w; %s", kind, s, err, remedy)
		}
		if reached > furthest {
			furthest, failures = reached, 0
			continue
		}
		if failures++; failures == attempts {
			return fmt.Errorf("%w: %v, %d times in a row: %w", ErrGateway, s, failures, err)
		}
		pause := min(max(retryAfter(err), s.firstPause<<(failures-1)), s.mostPause)
		s.Note("%s: %v; trying again in %v", s.gateway.Host, err, pause.Round(time.Millisecond))
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// A finalError is this host's own, such as its disk's, so neither a retry nor another gateway helps.
type finalError struct{ error }

func final(err error) error {
	if err != nil {
		return finalError{err}
	}
	return nil
}

// A statusError is an answer that brings no file, from the gateway or a proxy.
type statusError struct {
	*http.Response
	who string
}

func (e statusError) Error() string { return e.who + " answered " + e.Status }

var (
	errRedirects = errors.New("it redirects without end")
	errTooLong   = errors.New("its answer goes on past the size of the file")
)

// lasting returns the remedy and the kind of a failure that would only come again, or else nil.
func lasting(err error) (remedy string, kind error) {
	const proxyVariable = "HTTPS_PROXY, or HTTP_PROXY for an http gateway"
	code := 0
	if answer, ok := errors.AsType[statusError](err); ok {
		code = answer.StatusCode
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	lookup, _ := errors.AsType[*net.DNSError](err)
	switch {
	case distrusted:
		return "check this host's clock, and install the certificate's authority or name its file in SSL_CERT_FILE", ErrRefused
	case notTLS || errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS, so check the URL's scheme and port", ErrRefused
	case lookup != nil && lookup.IsNotFound:
		return "check the name, and whether this host needs " + proxyVariable, ErrRefused
	case code == http.StatusProxyAuthRequired:
		return "put the proxy's user and password in " + proxyVariable, ErrRefused
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return "check the URL's password or token, and that any proxy lets this host through", ErrRefused
	case code == http.StatusNotFound || code == http.StatusGone:
		return "check the URL's path", errAbsent
	case errors.Is(err, errRedirects) || errors.Is(err, errTooLong) || code != 0 && code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests:
		return "check the URL", ErrRefused
	}
	return "", nil
}

// retryAfter returns the pause that an answer asks for, if any.
func retryAfter(err error) time.Duration {
	answer, ok := errors.AsType[statusError](err)
	if !ok {
		return 0
	}
	text := answer.Header.Get("Retry-After")
	if when, err := http.ParseTime(text); err == nil {
		return time.Until(when)
	}
	seconds, _ := strconv.ParseUint(text, 10, 32)
	return time.Duration(seconds) * time.Second
}
