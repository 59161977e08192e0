package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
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
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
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

// failure answers as a daemon does for a job that ended with err.
func failure(status pb.AwaitProofResponse_Status, err error, interrupted bool) *pb.ProveResponse {
	details := cuzk.ErrorDetails(err)
	details.Interrupted = interrupted
	return &pb.ProveResponse{Result: &pb.AwaitProofResponse{Status: status, ErrorMessage: err.Error()}, Details: details}
}

func TestAJobThatWasNotAtFaultIsSentAgain(t *testing.T) {
	for cause, first := range map[string]*pb.ProveResponse{
		"no card":     failure(pb.AwaitProofResponse_FAILED, engine.ErrNoDevice, false),
		"no room":     failure(pb.AwaitProofResponse_FAILED, engine.ErrOverloaded, false),
		"interrupted": failure(pb.AwaitProofResponse_CANCELLED, errors.New("stopping"), true),
	} {
		c, socket := open(t)
		var calls atomic.Int64
		serve(t, socket, func(ctx context.Context) *pb.ProveResponse {
			if calls.Add(1) == 1 {
				return first
			}
			return answer(&pb.Details{PublishedKey: true})(ctx)
		})
		proof, err := c.SealCommitPhase2(t.Context(), []byte("c1"), 1, 1000)
		require.NoError(t, err, cause)
		assert.Equal(t, "proof", string(proof), cause)
	}
}

func TestAnInterruptionIsNoCancellation(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "k")
	serve(t, socket, func(context.Context) *pb.ProveResponse {
		return failure(pb.AwaitProofResponse_CANCELLED, errors.New("stopping"), true)
	})
	c, err := client.New(client.Config{Address: socket, MaxWait: time.Nanosecond})
	require.NoError(t, err)
	defer c.Close()
	_, err = c.SealCommitPhase2(t.Context(), []byte("c1"), 1, 1000)
	require.ErrorIs(t, err, client.ErrUnavailable)
	assert.NotErrorIs(t, err, context.Canceled)
}

func TestTheZeroConfigRefusesAProofUnderAnUnpublishedKey(t *testing.T) {
	c, socket := open(t)
	serve(t, socket, answer(new(pb.Details)))
	proof, err := c.SealCommitPhase2(t.Context(), []byte("c1"), 1, 1000)
	require.ErrorIs(t, err, engine.ErrBadKey)
	require.ErrorIs(t, err, filecoin.ErrUnpublishedKey)
	assert.Nil(t, proof)
}

// A reflectingHandler encodes each value of a record as JSON, as Lotus's logger does.
type reflectingHandler struct {
	slog.Handler
	values chan string
}

func (reflectingHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h reflectingHandler) Handle(_ context.Context, record slog.Record) error {
	values := map[string]any{}
	for attr := range record.Attrs {
		values[attr.Key] = attr.Value.Any()
	}
	text, err := json.Marshal(values)
	h.values <- string(text)
	return err
}

func TestAWrongAddressIsReportedAtStart(t *testing.T) {
	socket, logged := filepath.Join(t.TempDir(), "k"), make(chan string, 1)
	c, err := client.New(client.Config{Address: socket, Logger: slog.New(reflectingHandler{values: logged})})
	require.NoError(t, err)
	assert.Regexp(t, `"error":"[^"]*`+socket+`.*no such file`, <-logged)
	assert.ErrorIs(t, c.Ready(t.Context()), client.ErrUnavailable)
	_, err = c.Preload(t.Context(), filecoin.Seal, 32<<30)
	assert.ErrorIs(t, err, client.ErrUnavailable)

	serve(t, socket, nil)
	require.Eventually(t, func() bool { return c.Ready(t.Context()) == nil }, time.Minute, 10*time.Millisecond)
	require.NoError(t, c.Close())
	assert.ErrorIs(t, c.Ready(t.Context()), engine.ErrClosed)
}
