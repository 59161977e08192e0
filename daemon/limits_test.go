package daemon

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

func TestFullQueueRefusesOnlyItsOwnClass(t *testing.T) {
	for limit, value := range map[string]string{"limits.max_queued_jobs": "2", "limits.max_queued_bytes": "1MiB"} {
		t.Run(limit, func(t *testing.T) {
			d := startFake(t, map[string]string{limit: value})
			payload := make([]byte, 400<<10)
			for _, kind := range []fil.Kind{fil.PoRep, fil.WindowPoSt, fil.WinningPoSt} {
				d.mustSubmit(t, request(kind, "first", payload))
				d.goProve(t.Context(), request(kind, "second", payload))
				d.waitForRuns(t, 2*int64(jobs.ClassOf(kind)+1))

				_, err := d.goProve(t.Context(), request(kind, "third", payload))()
				assert.Equal(t, codes.ResourceExhausted, status.Code(err))
				assert.ErrorContains(t, err, limit)
			}
			_, err := d.client.SubmitProof(t.Context(), request(fil.Snap, "sealing too", payload))
			assert.Equal(t, codes.ResourceExhausted, status.Code(err))
			assert.EqualValues(t, 4, d.snapshot().Counters.Refused)

			close(d.fake.finish)
			eventually(t, func() bool { return len(d.jobs.Unfinished()) == 0 })
			d.mustSubmit(t, request(fil.PoRep, "third", payload))
		})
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
	eventually(t, func() bool { return d.gate.Held()[jobs.Sealing] == uploads*size })

	result, err := d.goProve(t.Context(), request(fil.PoRep, "", []byte("c1")))()
	require.NoError(t, err)
	assert.NotEmpty(t, result.GetProof())

	sender.CloseWithError(io.ErrClosedPipe)
	clients.Wait()
	eventually(t, func() bool { return d.gate.Held()[jobs.Sealing] == 0 })
	assert.Equal(t, uploads, strings.Count(d.output(), "upload dropped"))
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
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.ErrorContains(t, err, "vanilla_proofs are empty")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(d.plan.Requests+d.plan.Runtime))
}

func TestTwoHundredClients(t *testing.T) {
	const clients, size, fits = 200, 256 << 10, 7
	d := startFake(t, map[string]string{"limits.max_queued_bytes": "2MiB"})
	payload := make([]byte, size)
	var refused, proved atomic.Int64
	var calls sync.WaitGroup
	for i := range clients {
		conn := dial(t, d.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		req := request([]fil.Kind{fil.PoRep, fil.WindowPoSt}[i%2], fmt.Sprint(i), payload[:size-i])
		calls.Go(func() {
			resp, err := pb.NewProvingEngineClient(conn).Prove(t.Context(), &pb.ProveRequest{Submit: req})
			if status.Code(err) == codes.ResourceExhausted {
				assert.ErrorContains(t, err, "try again later")
				refused.Add(1)
			} else if assert.NoError(t, err) && assert.Equal(t, fakeProof(req), resp.GetResult().GetProof()) {
				proved.Add(1)
			}
		})
	}
	eventually(t, func() bool { return refused.Load()+d.fake.runs.Load() == clients })
	assert.LessOrEqual(t, d.snapshot().Memory.Requests, 2*d.plan.Queued)

	winning := d.goProve(t.Context(), request(fil.WinningPoSt, "", payload))
	close(d.fake.finish)
	_, err := winning()
	require.NoError(t, err)
	calls.Wait()
	assert.GreaterOrEqual(t, proved.Load(), int64(2*fits))
	assert.EqualValues(t, clients, proved.Load()+refused.Load())
}

func TestWaitingJobsDropTheirPayloads(t *testing.T) {
	const calls, size = 16, 4 << 20
	d := startFake(t, nil)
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
