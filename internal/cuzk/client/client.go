// Package client is the client with which `kiln bench` drives a daemon, kiln's or
// cuzk's.
package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil/task"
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
	conn, err := cuzk.Dial(address, secure)
	if err != nil {
		return nil, err
	}
	return &Client{address, conn, pb.NewProvingEngineClient(conn)}, nil
}

// Close ends the connection, and with it the jobs of unfinished Prove calls.
func (c *Client) Close() error { return c.conn.Close() }

func (c *Client) String() string { return c.address.String() }

// Prove returns a proof, and its KeyLoad, Queue, Synthesis and Compute times. If the
// daemon's queue is full, the error wraps engine.ErrOverloaded.
func (c *Client) Prove(ctx context.Context, id string, req task.Request) ([]byte, engine.Timings, error) {
	resp, err := c.rpc.Prove(ctx, &pb.ProveRequest{Submit: cuzk.NewSubmitProofRequest(id, req)})
	if status.Code(err) == codes.ResourceExhausted {
		return nil, engine.Timings{}, fmt.Errorf("%w: %w", engine.ErrOverloaded, c.explain(ctx, err))
	}
	if err != nil {
		return nil, engine.Timings{}, c.explain(ctx, err)
	}
	result := resp.GetResult()
	if result.GetStatus() != pb.AwaitProofResponse_COMPLETED {
		return nil, engine.Timings{}, fmt.Errorf("the daemon answered %v: %s", result.GetStatus(), result.GetErrorMessage())
	}
	return result.GetProof(), engine.Timings{
		KeyLoad:   time.Duration(result.GetSrsLoadMs()) * time.Millisecond,
		Queue:     time.Duration(result.GetQueueWaitMs()) * time.Millisecond,
		Synthesis: time.Duration(result.GetSynthesisMs()) * time.Millisecond,
		Compute:   time.Duration(result.GetGpuComputeMs()) * time.Millisecond,
	}, nil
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
	resp, err := c.rpc.GetStatus(ctx, new(pb.GetStatusRequest))
	return resp, c.explain(ctx, err)
}

// Metrics returns the daemon's metrics in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) (string, error) {
	resp, err := c.rpc.GetMetrics(ctx, new(pb.GetMetricsRequest))
	return resp.GetPrometheusText(), c.explain(ctx, err)
}

func (c *Client) explain(ctx context.Context, err error) error {
	switch st := status.Convert(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case st.Code() == codes.Unavailable:
		return fmt.Errorf("the daemon at %v is unavailable: %s; check that it runs there and admits this client", c, st.Message())
	default:
		return fmt.Errorf("the daemon at %v answered %v: %s", c, st.Code(), st.Message())
	}
}
