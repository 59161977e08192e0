package client_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// The tests against the real service are in package daemon. These need one that misbehaves.
type service struct {
	pb.UnimplementedProvingEngineServer
	prove func(context.Context) *pb.ProveResponse
}

func (s service) Prove(ctx context.Context, _ *pb.ProveRequest) (*pb.ProveResponse, error) {
	return s.prove(ctx), nil
}

func serve(t *testing.T, socket string, prove func(context.Context) *pb.ProveResponse) *grpc.Server {
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	pb.RegisterProvingEngineServer(server, service{prove: prove})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server
}

func answer(details *pb.Details) func(context.Context) *pb.ProveResponse {
	return func(context.Context) *pb.ProveResponse {
		return &pb.ProveResponse{Result: &pb.AwaitProofResponse{Status: pb.AwaitProofResponse_COMPLETED, Proof: []byte("proof")}, Details: details}
	}
}

func open(t *testing.T) (c *client.Client, socket string) {
	socket = filepath.Join(t.TempDir(), "k")
	c, err := client.New(client.Config{Address: socket})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c, socket
}

func TestACallOutlastsADaemonThatDiesWithoutAnswering(t *testing.T) {
	c, socket := open(t)
	taken := make(chan struct{})
	first := serve(t, socket, func(ctx context.Context) *pb.ProveResponse {
		close(taken)
		<-ctx.Done()
		return nil
	})
	var proof []byte
	done := make(chan error)
	go func() {
		var err error
		proof, err = c.SealCommitPhase2(t.Context(), []byte("c1"), 1, 1000)
		done <- err
	}()
	<-taken
	first.Stop()
	serve(t, socket, answer(&pb.Details{PublishedKey: true}))
	require.NoError(t, <-done)
	assert.Equal(t, "proof", string(proof))
}

func TestAProofFromCuzkIsRefused(t *testing.T) {
	c, socket := open(t)
	serve(t, socket, answer(nil))
	proof, err := c.SealCommitPhase2(t.Context(), []byte("c1"), 1, 1000)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Nil(t, proof)
}
