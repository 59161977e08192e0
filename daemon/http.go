package daemon

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/internal/trace/waterfall"
)

//go:embed page
var pageFiles embed.FS

// httpHandler serves the status address. The two probes tell nothing but the
// state, and skip the allow-list so that a supervisor need not be on it.
func (s *service) httpHandler() http.Handler {
	page, _ := fs.Sub(pageFiles, "page") // the name is valid
	private := http.NewServeMux()
	private.Handle("GET /", http.FileServerFS(page))
	private.Handle("GET /metrics", promhttp.HandlerFor(s.allMetrics(), promhttp.HandlerOpts{}))
	private.Handle("GET /status", serveJSON(s.snapshot))
	private.Handle("GET /chart.json", serveJSON(s.chart))
	private.HandleFunc("GET /chart.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		fmt.Fprint(w, waterfall.ChartScript)
	})

	all := http.NewServeMux()
	all.Handle("GET /healthz", s.healthCheck(func(st state) bool { return st != unhealthy }))
	all.Handle("GET /readyz", s.healthCheck(state.serves))
	all.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if settings := s.settings(); !settings.StatusListen.IsUnix() && !listen.AllowList(settings.Allow).Allows(r.RemoteAddr) {
			http.Error(w, "this address is not in daemon.allow", http.StatusForbidden)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Security-Policy", "default-src 'self'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		private.ServeHTTP(w, r)
	})
	return all
}

// chart returns the prover's waterfall, or an empty one.
func (s *service) chart() json.RawMessage {
	chart := json.RawMessage("{}")
	s.provers.Ask(context.Background(), func(ctx context.Context, p link.Prover) {
		if drawn, err := p.Chart(ctx); err == nil {
			chart = drawn
		}
	})
	return chart
}

func serveJSON[T any](value func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value()) // fails only if the client has gone
	}
}

func (s *service) healthCheck(passes func(state) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		st := s.currentState()
		if !passes(st) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, st)
	}
}
