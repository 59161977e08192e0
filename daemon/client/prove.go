package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/kilnzk/kiln/engine"
	transport "github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

const (
	// A WindowPoSt's node needs the rest of its 30 minutes to try another host.
	windowPoStWait = 10 * time.Minute
	// A WinningPoSt outlasts a restart of the daemon's prover. After that its block is lost, and
	// the node cannot mine the next before the call has returned.
	winningPoStWait = 10 * time.Second
	noLimit         = time.Duration(math.MaxInt64)

	// The pause between a WinningPoSt's attempts grows as that between connections does. The other
	// requests have tens of megabytes, which a daemon may read before it refuses them, so their
	// pause goes on to longestBulkPause.
	longestBulkPause = 5 * time.Second
	// A call that waits says so this often.
	warnEvery = 5 * time.Minute
)

// patience returns how long a call tries, and the longest pause between its attempts.
func (c *Client) patience(ctx context.Context, kind pb.ProofKind) (limit, longestPause time.Duration) {
	limit, longestPause = cmp.Or(c.maxWait, noLimit), longestBulkPause
	switch kind {
	case pb.ProofKind_WINNING_POST:
		limit, longestPause = min(limit, winningPoStWait), transport.LongestPause
	case pb.ProofKind_WINDOW_POST_PARTITION:
		limit = cmp.Or(c.maxWait, windowPoStWait)
	default:
	}
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		limit = noLimit
	}
	return limit, longestPause
}

// prove sends a request until a daemon gives it a result. That is safe since a proof has no
// effect but its result, and an equal request joins a job that is still running.
func (c *Client) prove(ctx context.Context, message *pb.SubmitProofRequest) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	limit, longestPause := c.patience(ctx, message.GetProofKind())
	if message.GetProofKind() == pb.ProofKind_WINNING_POST && limit != noLimit {
		watched, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		go c.watch(watched, giveUp)
		ctx = watched
	}
	response, err := c.resend(ctx, message, limit, longestPause)
	if err != nil {
		if cause := context.Cause(ctx); errors.Is(cause, ErrUnavailable) {
			err = cause
		}
		return nil, c.unlessClosed(err)
	}
	if err := c.checkKey(response.GetDetails().GetPublishedKey()); err != nil {
		return nil, err
	}
	return response.GetResult().GetProof(), nil
}

// resend starts no attempt later than limit after the first has failed. It cuts none short, since
// the daemon may be proving.
func (c *Client) resend(ctx context.Context, message *pb.SubmitProofRequest, limit, longestPause time.Duration) (*pb.ProveResponse, error) {
	var firstFailed, warned time.Time
	for pause := transport.FirstPause; ; pause = min(2*pause, longestPause) {
		response, err := c.daemon.Send(ctx, message)
		if ctx.Err() != nil || !errors.Is(err, ErrUnavailable) && !errors.Is(err, engine.ErrOverloaded) {
			return response, err
		}
		firstFailed = cmp.Or(firstFailed, time.Now())
		waited := time.Since(firstFailed)
		if waited >= limit {
			return nil, fmt.Errorf("gave up after %v: %w", waited.Round(time.Millisecond), err)
		}
		if time.Since(warned) >= warnEvery {
			warned = time.Now()
			c.log.Warn("waiting for the daemon", "request", message.GetRequestId(), "waited", waited.Round(time.Second).String(), "error", err)
		}
		select {
		case <-time.After(min(pause, limit-waited)):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-c.open.Done():
			return nil, engine.ErrClosed
		}
	}
}

// watch gives up once the daemon has not been ready for winningPoStWait. An attempt alone would
// not notice: a daemon without a prover keeps the call waiting, and a frozen one does not answer.
func (c *Client) watch(ctx context.Context, giveUp context.CancelCauseFunc) {
	for deadline := time.Now().Add(winningPoStWait); ; {
		select {
		case <-time.After(transport.LongestPause):
		case <-ctx.Done():
			return
		}
		limited, cancel := context.WithDeadline(ctx, deadline.Add(time.Second)) // the last answer needs time too
		err := c.Ready(limited)
		if cancel(); !errors.Is(err, ErrUnavailable) {
			deadline = time.Now().Add(winningPoStWait)
		} else if time.Now().After(deadline) {
			giveUp(fmt.Errorf("gave up after %v: %w", winningPoStWait, err))
			return
		}
	}
}
