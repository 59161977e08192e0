package daemon

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

func TestAFullQueueMakesOnlyItsOwnClassWait(t *testing.T) {
	for limit, value := range map[string]string{"limits.max_queued_jobs": "2", "limits.max_queued_bytes": "1MiB"} {
		t.Run(limit, func(t *testing.T) {
			d := startFake(t, map[string]string{limit: value})
			payload := make([]byte, 400<<10)
			var proofs []func()
			for _, kind := range []fil.Kind{fil.PoRep, fil.WindowPoSt, fil.WinningPoSt} {
				d.mustSubmit(t, request(kind, "first", payload))
				proofs = append(proofs, d.goExpectProof(t, request(kind, "second", payload)))
				d.waitForRuns(t, 2*int64(jobs.ClassOf(kind)+1))

				_, err := d.client.SubmitProof(t.Context(), request(kind, "which cannot wait", payload))
				assert.Equal(t, codes.ResourceExhausted, status.Code(err))
				assert.ErrorContains(t, err, limit)
				proofs = append(proofs, d.goExpectProof(t, request(kind, "third", payload)))
				d.waitForWaitingCalls(t, kind, 1)
			}
			proofs = append(proofs, d.goExpectProof(t, request(fil.Snap, "sealing too", payload)))
			d.waitForWaitingCalls(t, fil.Snap, 1)
			assert.EqualValues(t, 3, d.snapshot().Counters.Refused)
			d.assertSamples(t, `kiln_waiting_calls{proof_kind="snap_update"} 1`)

			close(d.fake.finish)
			for _, expect := range proofs {
				expect()
			}
		})
	}
}

func TestACallThatGivesUpWaitingIsLoggedAndCounted(t *testing.T) {
	d := startFake(t, map[string]string{"limits.max_queued_jobs": "1"})
	d.mustSubmit(t, request(fil.WindowPoSt, "", nil))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wait := d.goProve(ctx, request(fil.WindowPoSt, "impatient", nil))
	d.waitForWaitingCalls(t, fil.WindowPoSt, 1)
	cancel()
	_, err := wait()
	require.Error(t, err)
	d.waitForLog(t, `request refused.*request=impatient kind=window-post.*waiting .* for room`)
	d.assertSamples(t, `kiln_requests_refused_total{queue="window_post"} 1`, `kiln_waiting_calls{proof_kind="window_post"} 0`)
}

// Each waiting call has filled its window, as one of 32 GiB does.
func TestWaitingCallsHoldUpNoWinningPoStOnTheirConnection(t *testing.T) {
	d := startFake(t, map[string]string{"limits.max_queued_jobs": "1"})
	most, payload := d.settings().MaxWaiting, make([]byte, 2*config.WaitingCallBytes)
	var proofs []func()
	for _, kind := range []fil.Kind{fil.PoRep, fil.WindowPoSt} {
		for range 1 + most {
			proofs = append(proofs, d.goExpectProof(t, request(kind, "", payload)))
		}
		d.waitForWaitingCalls(t, kind, most)
		_, err := d.goProve(t.Context(), request(kind, "", payload))()
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		assert.ErrorContains(t, err, "calls already wait")
	}
	proofs = append(proofs, d.goExpectProof(t, request(fil.WinningPoSt, "", payload)))
	d.waitForRuns(t, 3)
	assert.Less(t, d.snapshot().Memory.Requests, int64(4*len(payload)))
	close(d.fake.finish)
	for _, expect := range proofs {
		expect()
	}
}

func TestQueuePosition(t *testing.T) {
	d := startFake(t, nil)
	for i, step := range []struct {
		kind  fil.Kind
		ahead uint32
	}{{fil.PoRep, 0}, {fil.Snap, 1}, {fil.WindowPoSt, 0}, {fil.PoRep, 2}} {
		resp, err := d.client.SubmitProof(t.Context(), request(step.kind, "", nil))
		require.NoError(t, err)
		assert.Equal(t, step.ahead, resp.GetQueuePosition())
		d.waitForRuns(t, int64(i+1))
		eventually(t, func() bool { return d.jobs.Find(resp.GetJobId()).Started() == step.kind.IsPoSt() })
	}
}

func TestMessageLimit(t *testing.T) {
	d := startFake(t, map[string]string{"limits.max_message_size": "8MiB"})
	d.mustSubmit(t, request(fil.PoRep, "above gRPC's own default", make([]byte, 7<<20)))
	_, err := d.client.SubmitProof(t.Context(), request(fil.PoRep, "", make([]byte, 8<<20)))
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.ErrorContains(t, err, "the limit is 8 MiB (limits.max_message_size)")

	_, err = d.client.AwaitProof(t.Context(), &pb.AwaitProofRequest{JobId: string(make([]byte, 1<<20))})
	require.Error(t, err)
	assert.NotEqual(t, codes.NotFound, status.Code(err), "the large call was read")
}

func TestSlowUploadsHoldUpNobodyAndAreFreed(t *testing.T) {
	d := startFake(t, nil)
	close(d.fake.finish)
	const uploads, size = 4, 1 << 20
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	rest, sender := io.Pipe()
	var clients sync.WaitGroup
	for range uploads {
		start := append(binary.BigEndian.AppendUint32([]byte{0}, size), make([]byte, size/2)...)
		url := "http://" + d.address + pb.ProvingEngine_Prove_FullMethodName
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, io.MultiReader(bytes.NewReader(start), rest))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/grpc")
		clients.Go(func() {
			if resp, err := transport.RoundTrip(req); err == nil {
				_ = resp.Body.Close()
			}
		})
	}
	eventually(t, func() bool { return d.gate.Load().Bytes == uploads*size })

	result, err := d.goProve(t.Context(), request(fil.PoRep, "", []byte("c1")))()
	require.NoError(t, err)
	assert.NotEmpty(t, result.GetProof())

	sender.CloseWithError(io.ErrClosedPipe)
	clients.Wait()
	eventually(t, func() bool { return d.gate.Load().Bytes == 0 })
	eventually(t, func() bool { return strings.Count(d.output(), "upload dropped") == uploads })
	assert.EqualValues(t, uploads, d.snapshot().Counters.DroppedUploads)
}

func TestMillionsOfEmptyProofsAreRefusedBeforeDecoding(t *testing.T) {
	const entries = 4_000_000
	d := startFake(t, map[string]string{"memory.total_budget": "256MiB"})
	req := request(fil.WindowPoSt, "", nil)
	req.ProtoReflect().SetUnknown(bytes.Repeat([]byte{11<<3 | 2, 0}, entries)) // vanilla_proofs, at no cost to the client
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := d.client.SubmitProof(t.Context(), req)
	runtime.ReadMemStats(&after)
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.ErrorContains(t, err, "vanilla_proofs are empty")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(d.settings().Budget-d.settings().EngineBudget))
}

func TestTwoHundredClients(t *testing.T) {
	const clients, size = 200, 256 << 10
	d := startFake(t, map[string]string{"limits.max_queued_bytes": "2MiB", "memory.total_budget": "auto"})
	if d.settings().MaxWaiting < clients/2 {
		t.Skip("this machine has too little memory for so many calls to wait")
	}
	payload := make([]byte, size)
	var calls sync.WaitGroup
	conns := make([]*grpc.ClientConn, clients)
	for i := range conns { // one at a time, since net/http gives a handshake 2 s however busy the machine is
		conns[i] = dial(t, d.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		require.NoError(t, reach(t, conns[i]))
	}
	for i, conn := range conns {
		req := request([]fil.Kind{fil.PoRep, fil.WindowPoSt}[i%2], fmt.Sprint(i), payload[:size-i])
		calls.Go(func() {
			resp, err := pb.NewProvingEngineClient(conn).Prove(t.Context(), &pb.ProveRequest{Submit: req})
			assert.NoError(t, err)
			assert.Equal(t, fakeProof(req), resp.GetResult().GetProof())
		})
	}
	eventually(t, func() bool {
		waiting := d.gate.Load().Waiting
		return int(d.fake.runs.Load())+waiting[fil.PoRep]+waiting[fil.WindowPoSt] == clients
	})
	assert.LessOrEqual(t, d.snapshot().Memory.Requests, 2*d.settings().MaxBytes[jobs.Sealing])
	assert.Len(t, d.snapshot().Clients, clients)

	winning := d.goExpectProof(t, request(fil.WinningPoSt, "", payload))
	close(d.fake.finish)
	winning()
	calls.Wait()
}

func TestWaitingJobsKeepNoPayloadOnTheHeap(t *testing.T) {
	const calls, size = 16, 4 << 20
	d := startFake(t, map[string]string{"limits.max_queued_bytes": "128MiB"})
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the buffer pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	req := request(fil.PoRep, "", make([]byte, size))
	before := live()
	for range calls {
		d.goProve(t.Context(), req)
	}
	d.waitForRuns(t, calls)
	assert.Less(t, live()-before, int64(calls*size/4))
}
