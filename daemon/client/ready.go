package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	transport "github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

// answerTime is how long a daemon has to say whether it is ready.
const answerTime = 5 * time.Second

// Ready returns nil if the daemon can prove now. Otherwise its error has the cause, and matches
// [ErrUnavailable] unless the client is closed or what answers is no kiln daemon. It asks once,
// and returns within five seconds.
func (c *Client) Ready(ctx context.Context) error { return c.ask(ctx, answerTime, c.daemon.Ready) }

// ask takes a daemon that does not answer in time for unavailable.
func (c *Client) ask(ctx context.Context, within time.Duration, question func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	err := question(ctx)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w at %v: it does not answer: %w", ErrUnavailable, c.daemon, err)
	}
	return c.unlessClosed(err)
}

// Preload is [filecoin.Prover.Preload], but does no work for a key that the daemon has loaded. It
// does not wait for an absent daemon. A key that this client would refuse gives [engine.ErrBadKey].
// The KeyInfo is zero if the daemon is too old to tell, or its fallback has the key.
func (c *Client) Preload(ctx context.Context, kind filecoin.Kind, size abi.SectorSize) (filecoin.KeyInfo, error) {
	name := kind.KeyName(size)
	if name == "" {
		return filecoin.KeyInfo{}, fmt.Errorf("%w: there is no key for proof kind %d and sectors of %d bytes", engine.ErrBadInput, kind, size)
	}
	origin, err := c.keyOrigin(ctx, name)
	if err == nil && origin == "" {
		if err = c.daemon.Preload(ctx, name); err == nil {
			origin, err = c.keyOrigin(ctx, name)
		}
	}
	if err != nil || origin == "" {
		return filecoin.KeyInfo{}, c.unlessClosed(err)
	}
	info := filecoin.KeyInfo{Insecure: origin == "insecure", Published: origin == "published"}
	return info, c.checkKey(info.Published)
}

// keyOrigin is empty for a key that is not loaded.
func (c *Client) keyOrigin(ctx context.Context, name string) (string, error) {
	status, err := c.daemon.Status(ctx)
	for _, key := range status.GetLoadedSrs() {
		if key.GetCircuitId() == name {
			return key.GetOrigin(), nil
		}
	}
	return "", err
}

func (c *Client) checkKey(published bool) error {
	if published || !c.publishedOnly {
		return nil
	}
	return fmt.Errorf("%w: the key of the daemon at %v is %w, so the network would reject its proofs: give it the published keys, "+
		"or for a test allow others in this program too (--allow-unpublished-keys, AllowUnpublishedKeys)",
		engine.ErrBadKey, c.daemon, filecoin.ErrUnpublishedKey)
}

func (c *Client) unlessClosed(err error) error {
	if err != nil && c.open.Err() != nil {
		return engine.ErrClosed
	}
	return err
}

// warnIfUnreachable uses a connection of its own, so that its failure delays no call.
func (c *Client) warnIfUnreachable(address endpoint.Address, secure *tls.Config) {
	daemon, err := transport.Dial(address, secure)
	if err == nil {
		defer daemon.Close()
		ctx, cancel := context.WithTimeout(c.open, answerTime)
		defer cancel()
		_, err = daemon.Status(ctx)
	}
	if err != nil && c.open.Err() == nil {
		c.log.Warn("no kiln daemon answers; proofs will wait for one", "address", address.String(), "error", err)
	}
}
