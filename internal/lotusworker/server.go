package lotusworker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kilnzk/kiln/filecoin"
)

// tokenLifetime is how long the miner's word on a token holds.
const tokenLifetime = time.Minute

func (w *worker) newServer() *http.Server {
	mux := http.NewServeMux()
	serve := func(r *role) {
		mux.HandleFunc("POST "+r.path(), func(out http.ResponseWriter, in *http.Request) { w.serveCall(r, out, in) })
	}
	for _, r := range w.roles {
		serve(r)
	}
	if w.wakeUp != nil {
		serve(w.wakeUp.role)
	}
	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 30 * time.Second,
		ReadTimeout:       10 * time.Minute,
		IdleTimeout:       5 * time.Minute, // longer than Lotus's, so that it never sends on a closing connection
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          slog.NewLogLogger(w.Log.Handler(), slog.LevelWarn),
	}
}

func (w *worker) serveCall(r *role, out http.ResponseWriter, in *http.Request) {
	if err := w.tokens.check(in.Context(), w.miner, strings.TrimPrefix(in.Header.Get("Authorization"), "Bearer ")); err != nil {
		http.Error(out, "kiln takes calls with an admin token of its lotus-miner only", http.StatusUnauthorized)
		return
	}
	response := rpcResponse{Version: "2.0"}
	request, body, err := readRequest(out, in, r.maxRequest)
	if err == nil {
		response.ID = request.ID
		response.Result, err = w.dispatch(in.Context(), r, request, body)
	} else {
		out.WriteHeader(http.StatusBadRequest)
	}
	if err != nil && request.Method != methodPrefix+"Session" {
		w.Log.Error("a call failed", "task", r.name, "error", err)
	}
	if errors.Is(err, errHandOver) {
		panic(http.ErrAbortHandler) // only a broken connection has Lotus try its next worker at once
	}
	if err != nil {
		response.Result, response.Error = nil, &rpcError{Code: 1, Message: "kiln: " + err.Error()}
	}
	_ = json.NewEncoder(out).Encode(response) // fails only if Lotus has gone
}

func readRequest(out http.ResponseWriter, in *http.Request, limit int64) (request *rpcRequest, body []byte, err error) {
	request = new(rpcRequest)
	if in.ContentLength > limit {
		return request, nil, fmt.Errorf("the request has %d bytes, and the limit is %d", in.ContentLength, limit)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, max(in.ContentLength, 0)+bytes.MinRead))
	if _, err = buffer.ReadFrom(http.MaxBytesReader(out, in.Body, limit)); err == nil {
		err = json.Unmarshal(buffer.Bytes(), request)
	}
	if err != nil {
		return request, nil, fmt.Errorf("reading the request: %w", err)
	}
	return request, buffer.Bytes(), nil
}

func (w *worker) dispatch(ctx context.Context, r *role, request *rpcRequest, body []byte) (any, error) {
	switch strings.TrimPrefix(request.Method, methodPrefix) {
	case "Version":
		return apiVersion, nil
	case "Session":
		return w.heartbeat(r)
	case "Info":
		return r.info, nil
	case "TaskTypes":
		return map[string]struct{}{r.taskType: {}}, nil
	case "Paths":
		return []struct{}{}, nil
	case r.method:
		switch r.kind {
		case filecoin.WinningPoSt:
			return w.winningPoSt(ctx, r, request)
		case filecoin.WindowPoSt:
			return w.windowPoSt(ctx, r, request)
		}
		return w.acceptJob(r, request, body)
	}
	return nil, fmt.Errorf("%s does not serve %.80q", r.info.Hostname, request.Method)
}

// A tokenCache remembers the token that the miner last vouched for. Lotus sends one only.
type tokenCache struct {
	mu       sync.Mutex
	digest   [sha256.Size]byte
	verified time.Time
}

func (c *tokenCache) check(ctx context.Context, m *miner, token string) error {
	digest := sha256.Sum256([]byte(token))
	c.mu.Lock()
	known, age := digest == c.digest, time.Since(c.verified)
	c.mu.Unlock()
	if token == "" {
		return errRefused
	} else if known && age < tokenLifetime {
		return nil
	}
	err := m.verify(ctx, token)
	if known && !errors.Is(err, errRefused) { // a miner that is slow to answer has not revoked it
		err = nil
	}
	if err == nil {
		c.mu.Lock()
		c.digest, c.verified = digest, time.Now()
		c.mu.Unlock()
	}
	return err
}
