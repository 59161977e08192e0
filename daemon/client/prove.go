package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/engine"
	transport "github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/wait"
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
	// An unanswered call asks for the daemon's state twenty times within its limit, and at least
	// this often.
	askEvery = 30 * time.Second
)

// A call is one request on its way to a proof.
type call struct {
	*Client
	message *pb.SubmitProofRequest
	started time.Time
	// limit is how long it waits for a daemon that cannot prove.
	limit, longestPause time.Duration
	warnings            atomic.Int64 // the periods of warnEvery that have had theirs
}

func (c *Client) newCall(ctx context.Context, message *pb.SubmitProofRequest) *call {
	k := &call{Client: c, message: message, started: time.Now(), limit: cmp.Or(c.maxWait, noLimit), longestPause: longestBulkPause}
	switch message.GetProofKind() {
	case pb.ProofKind_WINNING_POST:
		k.limit, k.longestPause = min(k.limit, winningPoStWait), transport.LongestPause
	case pb.ProofKind_WINDOW_POST_PARTITION:
		k.limit = cmp.Or(c.maxWait, windowPoStWait)
	default:
	}
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		k.limit = noLimit
	}
	return k
}

// prove sends a request until a daemon gives it a result. That is safe since a proof has no
// effect but its result, and an equal request joins a job that is still running.
func (c *Client) prove(ctx context.Context, message *pb.SubmitProofRequest) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	k := c.newCall(ctx, message)
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() { giveUp(k.watch(ctx)) }()
	response, err := k.resend(ctx)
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

// resend starts no attempt later than the limit after the first has failed. It cuts none short,
// since the daemon may be proving.
func (k *call) resend(ctx context.Context) (*pb.ProveResponse, error) {
	var firstFailed time.Time
	for pause := transport.FirstPause; ; pause = min(2*pause, k.longestPause) {
		response, err := k.daemon.Send(ctx, k.message)
		if ctx.Err() != nil || !errors.Is(err, ErrUnavailable) && !errors.Is(err, engine.ErrOverloaded) {
			return response, err
		}
		firstFailed = cmp.Or(firstFailed, time.Now())
		left := k.limit - time.Since(firstFailed)
		if left <= 0 {
			return nil, k.gaveUp(err)
		}
		k.warn(err)
		select {
		case <-time.After(min(pause, left)):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-k.open.Done():
			return nil, engine.ErrClosed
		}
	}
}

// watch returns an error once the daemon has been unable to prove for the limit, and nil if ctx ends
// first. An attempt alone would not notice: a daemon without a prover keeps the call waiting, and a
// frozen one does not answer.
func (k *call) watch(ctx context.Context) error {
	limit := max(k.limit, winningPoStWait) // a busy daemon needs time to answer
	for able := time.Now(); wait.Sleep(ctx, min(limit/20, askEvery)); {
		switch err := k.checkState(ctx, min(answerTime, max(limit-time.Since(able), time.Second))); {
		case ctx.Err() != nil:
			return nil
		case !errors.Is(err, ErrUnavailable):
			able = time.Now()
		case time.Since(able) >= limit:
			return k.gaveUp(err)
		default:
			k.warn(err)
		}
	}
	return nil
}

// checkState differs from Ready in that a daemon that is starting or stopping may be proving this
// call. Only a WinningPoSt cannot wait for its start.
func (k *call) checkState(ctx context.Context, within time.Duration) error {
	return k.ask(ctx, within, func(ctx context.Context) error {
		status, err := k.daemon.Status(ctx)
		state := status.GetDaemon().GetState()
		if state == "down" || state == "unhealthy" || state == "starting" && k.message.GetProofKind() == pb.ProofKind_WINNING_POST {
			return fmt.Errorf("%w at %v: it is %s; `kiln status` and its log say why", ErrUnavailable, k.daemon, state)
		}
		return err
	})
}

func (k *call) gaveUp(cause error) error {
	return fmt.Errorf("gave up after %v: %w", time.Since(k.started).Round(time.Millisecond), cause)
}

func (k *call) warn(cause error) {
	waited := time.Since(k.started)
	if periods := int64(waited/warnEvery) + 1; k.warnings.Swap(periods) != periods {
		k.log.Warn("waiting for the daemon", "request", k.message.GetRequestId(), "waited", waited.Round(time.Second).String(), "error", cause)
	}
}
