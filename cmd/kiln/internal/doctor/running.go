package doctor

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

// answerTime is how long the program that holds an address has to say what it is.
const answerTime = 3 * time.Second

// reportHolder says what holds daemon.listen, and sets e.besideDaemon. It reports nothing, and
// returns false, if that is not a kiln daemon with this config.
func (e *examination) reportHolder(ctx context.Context) bool {
	c := e.config
	switch metrics, err := askMetrics(ctx, c.Listen); {
	case strings.Contains(metrics, "\nkiln_build_info{"):
		e.ok("a kiln daemon is running on %v (daemon.listen); `kiln status` shows its state", c.Listen)
	case err != nil && (c.TLS.Enabled() || len(c.Allow) > 0 && !c.Listen.IsUnix()):
		e.note(Warning, "If no kiln daemon is running, stop the program that listens there, or change daemon.listen.",
			"%v is in use, probably by a kiln daemon: it does not answer the doctor, which daemon.allow or [tls] may keep out", c.Listen)
	default:
		return false
	}
	e.besideDaemon = true
	return true
}

func askMetrics(ctx context.Context, address endpoint.Address) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	daemon, err := client.Dial(address, nil)
	if err != nil {
		return "", err
	}
	defer daemon.Close()
	return daemon.Metrics(ctx)
}

// answersProbe reports whether a daemon's /healthz, which is open to all, is at the address.
func answersProbe(ctx context.Context, address endpoint.Address) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, address.Network, address.Target)
	}}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/healthz", nil) // the URL is valid
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	state, _ := io.ReadAll(io.LimitReader(response.Body, 16))
	return slices.Contains([]string{"starting\n", "ready\n", "fallback\n", "down\n", "draining\n", "unhealthy\n"}, string(state))
}
