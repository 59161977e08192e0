// Package client is the transport of all kiln's clients of a daemon, kiln's or cuzk's. Each
// method makes one attempt, and its error matches the classes of the daemon's.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// ErrUnavailable means that no daemon answered, or that it cannot prove now. The next may.
var ErrUnavailable = errors.New("the daemon is unavailable")

// The pause between connections doubles from FirstPause to LongestPause. gRPC's own grows to two
// minutes.
const (
	FirstPause   = 20 * time.Millisecond
	LongestPause = 500 * time.Millisecond
)

const (
	// connectTimeout is gRPC's default, which setting a backoff would otherwise replace.
	connectTimeout = 20 * time.Second
	// A connection that is silent for pingAfter during a call is pinged. So a call does not
	// wait for ever on a machine that has died.
	pingAfter = 30 * time.Second
)

// A Client is a connection to a daemon. It is safe for concurrent use.
type Client struct {
	address endpoint.Address
	conn    *grpc.ClientConn
	rpc     pb.ProvingEngineClient
}

// Dial returns a client, which connects when it is first used. With a nil secure
// it speaks plaintext.
func Dial(address endpoint.Address, secure *tls.Config) (*Client, error) {
	creds := insecure.NewCredentials()
	if secure != nil {
		creds = credentials.NewTLS(secure)
	}
	target := "passthrough:///" + address.Target
	if address.IsUnix() {
		target = "unix:" + address.Target
	}
	conn, err := grpc.NewClient(target,
		grpc.WithTransportCredentials(creds),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: FirstPause, Multiplier: 2, MaxDelay: LongestPause},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)), // a list of bad sectors can pass the default
	)
	if err != nil {
		return nil, err
	}
	return &Client{address, conn, pb.NewProvingEngineClient(conn)}, nil
}

// Close ends the connection, and with it the jobs of unfinished Prove calls.
func (c *Client) Close() error { return c.conn.Close() }

func (c *Client) String() string { return c.address.String() }

// Send has the daemon prove a request, and returns the response if that holds a proof.
func (c *Client) Send(ctx context.Context, message *pb.SubmitProofRequest) (*pb.ProveResponse, error) {
	var trailer metadata.MD
	response, err := c.rpc.Prove(ctx, &pb.ProveRequest{Submit: message}, grpc.Trailer(&trailer))
	switch {
	case err != nil:
		return nil, c.callError(ctx, err, trailer)
	case message.GetExact() != nil && response.GetDetails() == nil: // it has ignored half of the request, and cuzk does not verify its PoSts
		return nil, fmt.Errorf("%w: the daemon at %v is cuzk, or a kiln older than this client: upgrade it", errors.ErrUnsupported, c)
	case response.GetResult().GetStatus() == pb.AwaitProofResponse_COMPLETED:
		return response, nil
	}
	err = cuzk.JobError(response, len(message.GetVanillaProofs()))
	if response.GetDetails().GetInterrupted() || errors.Is(err, engine.ErrNoDevice) {
		return nil, c.unavailable(err)
	}
	return nil, err
}

// Prove sends what Curio would. It returns a proof, and its KeyLoad, Queue, Synthesis and
// Compute times.
func (c *Client) Prove(ctx context.Context, id string, req task.Request) ([]byte, engine.Timings, error) {
	response, err := c.Send(ctx, cuzk.NewSubmitProofRequest(id, req))
	if err != nil {
		return nil, engine.Timings{}, err
	}
	result := response.GetResult()
	return result.GetProof(), engine.Timings{
		KeyLoad:   time.Duration(result.GetSrsLoadMs()) * time.Millisecond,
		Queue:     time.Duration(result.GetQueueWaitMs()) * time.Millisecond,
		Synthesis: time.Duration(result.GetSynthesisMs()) * time.Millisecond,
		Compute:   time.Duration(result.GetGpuComputeMs()) * time.Millisecond,
	}, nil
}

// Ready returns nil if the daemon says that it can prove now.
func (c *Client) Ready(ctx context.Context) error { return c.Serving(ctx, "") }

// Serving is Ready for one service of gRPC's health protocol.
func (c *Client) Serving(ctx context.Context, service string) error {
	health, err := grpc_health_v1.NewHealthClient(c.conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err == nil && health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return c.unavailable(errors.New("it is starting or stopping, or has no card; `kiln status` shows which"))
	}
	return c.explain(ctx, err)
}

// Preload is PreloadKey without the answer.
func (c *Client) Preload(ctx context.Context, circuitID string) error {
	_, err := c.PreloadKey(ctx, circuitID)
	return err
}

// PreloadKey has the daemon load a circuit's key.
func (c *Client) PreloadKey(ctx context.Context, circuitID string) (*pb.PreloadSrsResponse, error) {
	resp, err := c.rpc.PreloadSRS(ctx, &pb.PreloadSrsRequest{CircuitId: circuitID})
	return resp, c.explain(ctx, err)
}

// EvictKey has the daemon free a circuit's key, once no job uses it.
func (c *Client) EvictKey(ctx context.Context, circuitID string) (*pb.EvictSrsResponse, error) {
	resp, err := c.rpc.EvictSRS(ctx, &pb.EvictSrsRequest{CircuitId: circuitID})
	return resp, c.explain(ctx, err)
}

// Status returns the daemon's cards, keys and queues.
func (c *Client) Status(ctx context.Context) (*pb.GetStatusResponse, error) {
	resp, err := c.rpc.GetStatus(ctx, &pb.GetStatusRequest{Daemon: true})
	return resp, c.explain(ctx, err)
}

// Reload has the daemon replace its prover.
func (c *Client) Reload(ctx context.Context) (*pb.ReloadResponse, error) {
	resp, err := c.rpc.Reload(ctx, new(pb.ReloadRequest))
	switch st := status.Convert(err); st.Code() {
	case codes.FailedPrecondition:
		return nil, errors.New(st.Message())
	case codes.Unimplemented:
		return nil, fmt.Errorf("%w: the daemon at %v is cuzk, or a kiln that cannot reload: restart it", errors.ErrUnsupported, c)
	default:
		return resp, c.explain(ctx, err)
	}
}

// Metrics returns the daemon's metrics in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) (string, error) {
	resp, err := c.rpc.GetMetrics(ctx, new(pb.GetMetricsRequest))
	return resp.GetPrometheusText(), c.explain(ctx, err)
}

func (c *Client) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return c.callError(ctx, err, nil)
}

// callError returns the error of a call that got no answer, or was refused.
func (c *Client) callError(ctx context.Context, err error, trailer metadata.MD) error {
	st, ended := status.Convert(err), ctx.Err()
	if st.Code() == codes.DeadlineExceeded { // the daemon's timer can fire before ours
		ended = cmp.Or(ended, context.DeadlineExceeded)
	}
	switch {
	case ended != nil && c.conn.GetState() != connectivity.Ready:
		return fmt.Errorf("%w: %w", ended, c.unavailable(errors.New(st.Message())))
	case ended != nil:
		return ended
	case st.Code() == codes.Unavailable && len(st.Details()) == 0:
		return c.unavailable(fmt.Errorf("%s; check the address, and that the daemon runs there and admits this client", st.Message()))
	}
	if err = cuzk.CallError(st, trailer); errors.Is(err, engine.ErrNoDevice) {
		return c.unavailable(err)
	}
	return fmt.Errorf("the daemon at %v answered %v: %w", c, st.Code(), err)
}

func (c *Client) unavailable(cause error) error {
	return fmt.Errorf("%w at %v: %w", ErrUnavailable, c, cause)
}
