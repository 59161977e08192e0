// Package client has a kiln daemon make a node's proofs, so that several processes can
// share its cards. It is pure Go.
//
// A [Client] is a [filecoin.API], with the results and the errors of a [filecoin.Prover].
// What needs no card stays in this process: verifying, merging and aggregating.
//
// A call outlasts a restart of the daemon: it waits for the next one, and sends its request
// again. If none comes in time, its error matches [ErrUnavailable].
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// ErrUnavailable means that a call gave up waiting for the daemon. If its context ended the
// wait, the error matches the context's too.
var ErrUnavailable = errors.New("the daemon is unavailable")

const (
	defaultMaxWait = 10 * time.Minute
	// A connection that is silent for pingAfter during a call is pinged. So a call does not
	// wait for ever on a machine that has died.
	pingAfter = 30 * time.Second
	// connectTimeout is gRPC's default, which setting a backoff would otherwise replace.
	connectTimeout = 20 * time.Second
)

// Config configures a [Client]. The zero value works.
type Config struct {
	// Address is "unix:///path" or "host:port". The default is that of daemon.listen.
	Address string
	// TLS is for a daemon with mutual TLS. Without it the client speaks plaintext.
	TLS *tls.Config
	// MaxWait is the longest that a call waits, in all, for the daemon to come back, if its
	// context has no deadline. The default is ten minutes.
	MaxWait time.Duration
	// Logger, if set, is warned when a call starts to wait. No call waits for it.
	Logger *slog.Logger

	// KeyDir holds the .vk files and the SRS, for the calls that stay in this process. The
	// default is that of [filecoin.Config].
	KeyDir string
	// AllowUnpublishedKeys takes a key there that Filecoin did not publish, and a proof that
	// the daemon made with such a key. It is for tests and private chains.
	AllowUnpublishedKeys bool
	// PublishedKeysOnly insists on the default: it makes AllowUnpublishedKeys an error.
	PublishedKeysOnly bool
}

// A Client is safe for concurrent use. The zero value is not usable.
type Client struct {
	*filecoin.Verifier

	address       endpoint.Address
	conn          *grpc.ClientConn
	maxWait       time.Duration
	publishedOnly bool
	log           *slog.Logger
	// open ends when the client is closed.
	open  context.Context
	close context.CancelFunc
}

var _ filecoin.API = (*Client)(nil)

// New returns a client, which must be closed. It connects at its first call, so the daemon
// need not be running yet.
func New(cfg Config) (*Client, error) {
	address, err := endpoint.Parse(cmp.Or(cfg.Address, config.DefaultListen))
	if err != nil {
		return nil, err
	}
	if cfg.MaxWait < 0 {
		return nil, errors.New("MaxWait is negative")
	}
	c := &Client{
		address: address, maxWait: cmp.Or(cfg.MaxWait, defaultMaxWait), publishedOnly: !cfg.AllowUnpublishedKeys,
		log: relay.NewLog(cfg.Logger).Logger,
	}
	local := filecoin.Config{KeyDir: cfg.KeyDir, AllowUnpublishedKeys: cfg.AllowUnpublishedKeys, PublishedKeysOnly: cfg.PublishedKeysOnly}
	local.Engine.Logger = c.log
	if c.Verifier, err = filecoin.NewVerifier(local); err != nil {
		return nil, err
	}
	c.conn, err = cuzk.Dial(address, cfg.TLS,
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter}),
		grpc.WithConnectParams(grpc.ConnectParams{ // gRPC's own pauses grow to two minutes
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, MaxDelay: longestPause},
			MinConnectTimeout: connectTimeout,
		}),
	)
	if err != nil {
		return nil, err
	}
	c.open, c.close = context.WithCancel(context.Background())
	return c, nil
}

// Close cancels this client's unfinished proofs, which fail with engine.ErrClosed, as do
// later ones. The daemon goes on.
func (c *Client) Close() error {
	c.close()
	_ = c.conn.Close() // fails only if it is closed already
	return nil
}
