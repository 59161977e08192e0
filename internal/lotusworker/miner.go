package lotusworker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
)

const (
	callTimeout = time.Minute
	dialTimeout = 10 * time.Second
	// maxAnswer holds the index of ten million sectors.
	maxAnswer = 1 << 30
)

var errRefused = errors.New("the token was refused")

// A miner is a client of lotus-miner, and of the Lotus processes that hold its sectors.
type miner struct {
	Endpoint
	http *http.Client
}

func newMiner(at Endpoint) *miner {
	// The token goes to the addresses that Lotus names, and through no proxy or redirection.
	return &miner{at, &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			MaxIdleConnsPerHost: 2 * readsPerStore,
			IdleConnTimeout:     30 * time.Second,
		},
	}}
}

// post sends a value as JSON, and returns an answer of at most limit bytes.
func (m *miner) post(ctx context.Context, to *url.URL, value any, limit int64) ([]byte, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+m.token)
	request.Header.Set("Content-Type", "application/json")
	// Marks it as safe to send again, if a kept connection turns out to be closed.
	request.Header["Idempotency-Key"] = nil
	response, err := m.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%s: %w", to.Redacted(), errRefused)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s: %s: %.300q", to.Redacted(), response.Status, bytes.TrimSpace(answer))
	}
	return answer, err
}

// call invokes a method. If the miner answers with an error, that is an *rpcError.
func (m *miner) call(ctx context.Context, result any, method string, params ...any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := map[string]any{"jsonrpc": "2.0", "id": 1, "method": methodPrefix + method, "params": append([]any{}, params...)}
	answer, err := m.post(ctx, m.url.JoinPath("rpc", "v0"), request, maxAnswer)
	response := rpcResponse{Result: result}
	if err == nil {
		err = json.Unmarshal(answer, &response)
	}
	if err == nil && response.Error != nil {
		err = response.Error
	}
	if err != nil {
		return fmt.Errorf("lotus-miner's %s: %w", method, err)
	}
	return nil
}

// verify returns errRefused unless the miner gives the token admin rights, or cannot be asked.
func (m *miner) verify(ctx context.Context, token string) error {
	var rights []string
	err := m.call(ctx, &rights, "AuthVerify", token)
	if _, answered := errors.AsType[*rpcError](err); answered || err == nil && !slices.Contains(rights, "admin") {
		return errRefused // the miner's own words may quote the token
	}
	return err
}

// An identity is what a worker must know of its miner.
type identity struct {
	actor      string
	sectorSize abi.SectorSize
	// route is this host's address, as the miner sees it.
	route net.IP
}

func (m *miner) identify(ctx context.Context) (id identity, err error) {
	if id.route, err = probe(ctx, m.url); err != nil {
		return id, err
	}
	if err := m.verify(ctx, m.token); err != nil {
		return id, err
	}
	if err := m.call(ctx, &id.actor, "ActorAddress"); err != nil {
		return id, err
	}
	return id, m.call(ctx, &id.sectorSize, "ActorSectorSize", id.actor)
}

// probe connects to a URL's host, and returns the address that the connection came from.
func probe(ctx context.Context, to *url.URL) (net.IP, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(to.Hostname(), cmp.Or(to.Port(), to.Scheme)))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.TCPAddr).IP, nil
}

// storeURL parses a store's address. By default lotus-miner declares its own at 127.0.0.1,
// which from another host means the miner's.
func (m *miner) storeURL(declared string) (*url.URL, error) {
	parsed, err := url.Parse(declared)
	if err == nil && isLocal(parsed.Hostname()) && !isLocal(m.url.Hostname()) {
		parsed.Host = net.JoinHostPort(m.url.Hostname(), parsed.Port())
	}
	return parsed, err
}

func isLocal(host string) bool {
	ip := net.ParseIP(host)
	return host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}
