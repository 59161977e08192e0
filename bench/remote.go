package bench

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// A Daemon says how to reach a server of the cuzk.v1 protocol, kiln's or cuzk's.
type Daemon struct {
	// Address is host:port or unix:///path.
	Address string
	// TLS is nil for plaintext.
	TLS *tls.Config

	fake remote // if set, by tests, it is used in place of a connection
}

// A remote is a connection to a daemon.
type remote interface {
	// String names the daemon in reports.
	String() string
	// Preload loads the key of a circuit, such as "porep-32g".
	Preload(ctx context.Context, circuitID string) error
	// Prove may be called concurrently. If the daemon's queue is full, the error
	// wraps engine.ErrOverloaded.
	Prove(ctx context.Context, id string, req task.Request) (proof []byte, _ engine.Timings, _ error)
	Close() error
}

func (d *Daemon) dial() (remote, error) {
	if d.fake != nil {
		return d.fake, nil
	}
	address, err := endpoint.Parse(d.Address)
	if err != nil {
		return nil, fmt.Errorf("the daemon's address: %w", err)
	}
	conn, err := client.Dial(address, d.TLS)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
