package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// The pause between attempts doubles from firstPause to longestPause, as does that between
// connections. A WinningPoSt so resumes within 2·longestPause of the daemon's return. The other
// requests have tens of megabytes, which a draining daemon reads before it refuses them, so
// their pause goes on to longestBulkPause.
const (
	firstPause       = 20 * time.Millisecond
	longestPause     = 500 * time.Millisecond
	longestBulkPause = 5 * time.Second
)

// prove sends a request until a daemon gives it a result. That is safe since a proof has no
// effect but its result, and an equal request joins a job that is still running.
func (c *Client) prove(ctx context.Context, message *pb.SubmitProofRequest) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	_, hasDeadline := ctx.Deadline()
	longest := longestBulkPause
	if message.GetProofKind() == pb.ProofKind_WINNING_POST {
		longest = longestPause
	}
	var waited time.Duration
	for pause := firstPause; ; pause = min(2*pause, longest) {
		proof, err := c.attempt(ctx, message)
		switch {
		case !errors.Is(err, ErrUnavailable):
			return proof, err
		case !hasDeadline && waited >= c.maxWait:
			return nil, fmt.Errorf("after %v, %w; check that it runs there and admits this client", c.maxWait, err)
		case waited == 0:
			c.log.Warn("waiting for the daemon", "request", message.GetRequestId(), "error", err)
		}
		select {
		case <-time.After(pause):
			waited += pause
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-c.open.Done():
			return nil, engine.ErrClosed
		}
	}
}

// attempt makes one call. Its error matches ErrUnavailable if the next daemon may do better.
func (c *Client) attempt(ctx context.Context, message *pb.SubmitProofRequest) ([]byte, error) {
	var trailer metadata.MD
	response, err := pb.NewProvingEngineClient(c.conn).Prove(ctx, &pb.ProveRequest{Submit: message},
		grpc.Trailer(&trailer), grpc.MaxCallRecvMsgSize(math.MaxInt32)) // a list of bad sectors can pass the default
	if err != nil {
		return nil, c.callError(ctx, status.Convert(err), trailer)
	}
	details := response.GetDetails()
	if details == nil { // it has ignored half of the request, and cuzk does not verify its PoSts
		return nil, fmt.Errorf("%w: the daemon at %v is cuzk, or a kiln older than this client: upgrade it", errors.ErrUnsupported, c.address)
	}
	if response.GetResult().GetStatus() != pb.AwaitProofResponse_COMPLETED {
		err := cuzk.JobError(response, len(message.GetVanillaProofs()))
		if details.GetInterrupted() || errors.Is(err, engine.ErrNoDevice) { // a daemon without a card exits
			return nil, c.unavailable(err)
		}
		return nil, err
	}
	if c.publishedOnly && !details.GetPublishedKey() {
		return nil, fmt.Errorf("%w: the daemon at %v proved with a key that Filecoin did not publish, so the network would reject the proof: give it the published keys",
			engine.ErrBadKey, c.address)
	}
	return response.GetResult().GetProof(), nil
}

// callError returns the error of a call that got no result.
func (c *Client) callError(ctx context.Context, st *status.Status, trailer metadata.MD) error {
	code := st.Code()
	ended := ctx.Err() != nil || code == codes.DeadlineExceeded // the daemon's timer can fire before ours
	switch {
	case c.open.Err() != nil:
		return engine.ErrClosed
	case code == codes.Unavailable, ended && c.conn.GetState() != connectivity.Ready:
		return c.unavailable(errors.New(st.Message()))
	case ended:
		return cmp.Or(ctx.Err(), context.DeadlineExceeded)
	case code == codes.InvalidArgument, slices.Contains(trailer.Get(cuzk.RetryTrailer), cuzk.NeverRetry):
		return fmt.Errorf("%w: the daemon at %v refused it: %s", engine.ErrBadInput, c.address, st.Message())
	case code == codes.ResourceExhausted:
		return fmt.Errorf("%w: %s", engine.ErrOverloaded, st.Message())
	default:
		return fmt.Errorf("the daemon at %v answered %v: %s", c.address, code, st.Message())
	}
}

func (c *Client) unavailable(cause error) error {
	return fmt.Errorf("%w at %v: %w", ErrUnavailable, c.address, cause)
}
