package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

const (
	serving    = grpc_health_v1.HealthCheckResponse_SERVING
	notServing = grpc_health_v1.HealthCheckResponse_NOT_SERVING
)

func (d *testDaemon) assertHealth(t *testing.T, rpc grpc_health_v1.HealthCheckResponse_ServingStatus, readyz int) {
	t.Helper()
	for _, name := range []string{"", "cuzk.v1.ProvingEngine"} {
		resp, err := grpc_health_v1.NewHealthClient(d.conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name})
		require.NoError(t, err)
		assert.Equal(t, rpc, resp.GetStatus())
	}
	code, _ := d.get(t, "/readyz")
	assert.Equal(t, readyz, code)
	code, _ = d.get(t, "/healthz")
	assert.Equal(t, http.StatusOK, code)
}

func TestReadyAfterEveryWarmUp(t *testing.T) {
	d := startFake(t, map[string]string{"srs.preload": "porep-32g,winning-32g"})
	d.fake.warm <- nil
	eventually(t, func() bool { return len(d.fake.warm) == 0 })
	d.assertHealth(t, notServing, http.StatusServiceUnavailable)
	d.mustSubmit(t, request(fil.WinningPoSt, "served meanwhile", nil))
	d.waitForRuns(t, 1)

	d.fake.warm <- nil
	d.waitForState(t, ready)
	d.assertHealth(t, serving, http.StatusOK)
	d.waitForLog(t, `(?s)circuit=winning-32g.*circuit=porep-32g`)
}

func TestFailedWarmUpStopsTheDaemon(t *testing.T) {
	d := startFake(t, map[string]string{"srs.preload": "porep-32g"})
	d.fake.warm <- engine.ErrBadKey
	require.ErrorIs(t, d.wait(), engine.ErrBadKey)
	assert.ErrorContains(t, d.wait(), "porep-32g")
}

func TestStopDuringWarmUpIsClean(t *testing.T) {
	d := startFake(t, map[string]string{"srs.preload": "porep-32g"})
	d.shutDown()
	assert.NoError(t, d.wait())
}

func TestDrainFinishesJobs(t *testing.T) {
	d := startFake(t, map[string]string{"daemon.drain_timeout": "1h"})
	req := request(fil.PoRep, "", []byte("c1"))
	wait := d.goProve(t.Context(), req)
	d.waitForRuns(t, 1)

	d.shutDown()
	d.waitForState(t, draining)
	d.assertHealth(t, notServing, http.StatusServiceUnavailable)
	eventually(t, func() bool {
		_, err := d.client.SubmitProof(t.Context(), request(fil.PoRep, "", []byte("bad")))
		return status.Code(err) == codes.Unavailable
	})
	assert.False(t, d.fake.closed.Load())

	close(d.fake.finish)
	result, err := wait()
	require.NoError(t, err)
	assert.Equal(t, fakeProof(req), result.GetProof())
	require.NoError(t, d.wait())
	assert.True(t, d.fake.closed.Load())
}

func TestBothPoStsAreServedDuringADrain(t *testing.T) {
	d := startFake(t, map[string]string{"daemon.drain_timeout": "1h", "limits.max_queued_jobs": "1"})
	d.mustSubmit(t, request(fil.PoRep, "", nil))
	d.shutDown()
	d.waitForLog(t, "draining")
	var proofs []func()
	for _, kind := range []fil.Kind{fil.WinningPoSt, fil.WindowPoSt, fil.WindowPoSt} {
		proofs = append(proofs, d.goExpectProof(t, request(kind, "", []byte("vanilla"))))
	}
	seal := d.goProve(t.Context(), request(fil.Snap, "", nil))
	d.waitForRuns(t, 3)
	d.waitForWaitingCalls(t, fil.WindowPoSt, 1)
	d.waitForWaitingCalls(t, fil.Snap, 1) // refused now, it would spend its three tries at once

	close(d.fake.finish)
	for _, expect := range proofs {
		expect()
	}
	_, err := seal()
	assert.Equal(t, codes.Unavailable, status.Code(err))
	require.NoError(t, d.wait())
	assert.EqualValues(t, 4, d.fake.runs.Load())
	assert.Regexp(t, `request refused.*kind=snap-update.*the daemon is stopping`, d.output())
}

func TestADrainEndsAndRefusesCallsOnKeys(t *testing.T) {
	d := startFake(t, map[string]string{"daemon.drain_timeout": "1h"})
	d.mustSubmit(t, request(fil.PoRep, "keeps the drain going", nil))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	preload := func() error {
		_, err := d.client.PreloadSRS(ctx, &pb.PreloadSrsRequest{CircuitId: "snap-32g"})
		return err
	}
	inFlight := make(chan error, 1)
	go func() { inFlight <- preload() }()
	eventually(t, func() bool { return d.fake.preloads.Load() == 1 })

	d.shutDown()
	d.waitForState(t, draining)
	_, evicted := d.client.EvictSRS(ctx, &pb.EvictSrsRequest{CircuitId: "winning-32g"})
	for _, err := range []error{<-inFlight, preload(), evicted} {
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.ErrorContains(t, err, "the daemon is stopping")
	}
	assert.EqualValues(t, 1, d.fake.preloads.Load())
}

func TestDrainHasALimit(t *testing.T) {
	d := startFake(t, map[string]string{"daemon.drain_timeout": "10ms"})
	wait := d.goProve(t.Context(), request(fil.PoRep, "", nil))
	posts := []string{d.mustSubmit(t, request(fil.WindowPoSt, "", nil)), d.mustSubmit(t, request(fil.WinningPoSt, "", nil))}
	d.waitForRuns(t, 3)
	d.shutDown()
	result, err := wait()
	require.NoError(t, err)
	assert.Equal(t, pb.AwaitProofResponse_CANCELLED, result.GetStatus())
	assert.Contains(t, result.GetErrorMessage(), "the daemon stopped")

	close(d.fake.finish) // within the PoSts' overtime
	for _, id := range posts {
		result, _ := d.jobs.Find(id).Wait(t.Context())
		assert.NoError(t, result.Err)
	}
	assert.NoError(t, d.wait())
}

func TestNoCardLeftIsUnhealthyAndExits(t *testing.T) {
	d := startFake(t, map[string]string{"daemon.drain_timeout": "1h"})
	d.waitForState(t, ready)
	watch, err := grpc_health_v1.NewHealthClient(d.conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	before, err := watch.Recv()
	require.NoError(t, err)
	wait := d.goProve(t.Context(), request(fil.PoRep, "", nil))
	d.waitForRuns(t, 1)

	d.fake.setStatus(engine.Status{Devices: []engine.DeviceStatus{{Fault: errors.New("fell off the bus")}}})
	d.fake.engine.Load().loseCards()
	after, err := watch.Recv()
	require.NoError(t, err)
	assert.Equal(t, serving, before.GetStatus())
	assert.Equal(t, notServing, after.GetStatus())
	result, err := wait()
	require.NoError(t, err)
	assert.Equal(t, pb.AwaitProofResponse_FAILED, result.GetStatus())
	assert.Contains(t, result.GetErrorMessage(), "fell off the bus")

	require.ErrorIs(t, d.wait(), engine.ErrNoDevice) // with the watch still open
	assert.HTTPStatusCode(t, d.httpHandler().ServeHTTP, http.MethodGet, "/healthz", nil, http.StatusServiceUnavailable)
}

func TestPreloadErrorsHaveCodes(t *testing.T) {
	d := startFake(t, nil)
	for want, cause := range map[codes.Code]error{
		codes.NotFound:           fmt.Errorf("%w: %w", engine.ErrBadKey, fs.ErrNotExist),
		codes.FailedPrecondition: engine.ErrBadKey,
		codes.ResourceExhausted:  engine.ErrOutOfMemory,
		codes.Unavailable:        engine.ErrNoDevice,
	} {
		d.fake.warm <- cause
		_, err := d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "snap-64g"})
		assert.Equal(t, want, status.Code(err))
	}
	_, err := d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "porep-33g"})
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	_, err = d.client.EvictSRS(t.Context(), &pb.EvictSrsRequest{})
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
}

func TestReflection(t *testing.T) {
	d := startFake(t, nil)
	stream, err := grpc_reflection_v1.NewServerReflectionClient(d.conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "cuzk.v1.ProvingEngine.Prove"},
	}))
	resp, err := stream.Recv()
	require.NoError(t, err)
	assert.NotEmpty(t, resp.GetFileDescriptorResponse().GetFileDescriptorProto())
}
