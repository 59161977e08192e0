// Package client has a kiln daemon make a node's proofs, so that several processes can
// share its cards. It is pure Go.
//
// A [Client] is a [filecoin.API], with the results and the errors of a [filecoin.Prover].
// What needs no card stays in this process: verifying, merging and aggregating.
//
// A call outlasts a restart of the daemon and a full queue: it waits, and sends its request
// again. Seal work waits as long as it takes, since a node would seal the sector again. A PoSt
// gives up while another host may still make it in time, with [ErrUnavailable].
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"time"

	"github.com/kilnzk/kiln/filecoin"
	transport "github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// ErrUnavailable means that the daemon cannot prove now, and that a call gave up waiting for it.
// If its context ended the wait, the error matches the context's too.
var ErrUnavailable = transport.ErrUnavailable

// Config configures a [Client]. The zero value works.
type Config struct {
	// Address is "unix:///path" or "host:port". The default is that of daemon.listen.
	Address string
	// TLS is for a daemon with mutual TLS. Without it the client speaks plaintext.
	TLS *tls.Config
	// MaxWait is how long, by the clock, a call waits for a daemon that cannot prove or refuses it,
	// if its context has no deadline. The default is no limit for seal proofs and updates, and ten
	// minutes for a WindowPoSt. For a WinningPoSt it is ten seconds at most.
	MaxWait time.Duration
	// Logger, if set, is warned if no daemon answers at the start, and while a call waits. No
	// call waits for it.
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

	daemon        connection
	maxWait       time.Duration
	publishedOnly bool
	log           *slog.Logger
	// open ends when the client is closed.
	open  context.Context
	close context.CancelFunc
}

// A connection is a transport.Client. Tests have one that runs on a simulated clock.
type connection interface {
	Send(context.Context, *pb.SubmitProofRequest) (*pb.ProveResponse, error)
	Ready(context.Context) error
	Status(context.Context) (*pb.GetStatusResponse, error)
	Preload(ctx context.Context, circuitID string) error
	Close() error
}

var _ filecoin.API = (*Client)(nil)

// New returns a client, which must be closed. The daemon need not be running yet;
// [Client.Ready] and [Client.Preload] find a wrong address or key before the first proof does.
func New(cfg Config) (*Client, error) {
	address, err := endpoint.Parse(cmp.Or(cfg.Address, config.DefaultListen))
	if err != nil {
		return nil, err
	}
	if cfg.MaxWait < 0 {
		return nil, errors.New("MaxWait is negative")
	}
	c := &Client{
		maxWait: cfg.MaxWait, publishedOnly: !cfg.AllowUnpublishedKeys,
		log: relay.NewLog(cfg.Logger).Logger,
	}
	local := filecoin.Config{KeyDir: cfg.KeyDir, AllowUnpublishedKeys: cfg.AllowUnpublishedKeys, PublishedKeysOnly: cfg.PublishedKeysOnly}
	local.Engine.Logger = c.log
	if c.Verifier, err = filecoin.NewVerifier(local); err != nil {
		return nil, err
	}
	if c.daemon, err = transport.Dial(address, cfg.TLS); err != nil {
		return nil, err
	}
	c.open, c.close = context.WithCancel(context.Background())
	if cfg.Logger != nil {
		go c.warnIfUnreachable(address, cfg.TLS)
	}
	return c, nil
}

// Close cancels this client's unfinished proofs, which fail with engine.ErrClosed, as do
// later ones. The daemon goes on.
func (c *Client) Close() error {
	c.close()
	_ = c.daemon.Close() // fails only if it is closed already
	return nil
}
