package intake

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

func framed(tb testing.TB, kind fil.Kind, payload int) []byte {
	tb.Helper()
	message, err := proto.Marshal(&pb.ProveRequest{Submit: &pb.SubmitProofRequest{
		RequestId: string(make([]byte, 1024)), ProofKind: pb.ProofKind(kind), VanillaProof: make([]byte, payload),
	}})
	require.NoError(tb, err)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

func anyone(*http.Request) string { return "anyone" }

func post(ctx context.Context, gate *Gate, body io.Reader, next http.HandlerFunc) http.Header {
	w := httptest.NewRecorder()
	gate.Guard(next, anyone).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, pb.ProvingEngine_Prove_FullMethodName, body))
	return w.Header()
}

func newGate() *Gate {
	return NewGate(Limits{Message: 1 << 20, Bytes: [...]int64{1 << 20, 1 << 20, 1 << 20}, Jobs: 2, Waiting: 3}, func(Call, error) {})
}

func TestRefusalReadsOnlyTheHead(t *testing.T) {
	body := bytes.NewReader(framed(t, fil.PoRep, 2<<20))
	header := post(t.Context(), newGate(), body, nil)
	assert.Equal(t, "8", header.Get("Grpc-Status"))
	assert.EqualValues(t, frameHeader+peekBytes, body.Size()-int64(body.Len()))
}

func TestCallsWaitUnreadAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, admitted := newGate(), make(chan *Request, 10)
		var bodies []*bytes.Reader
		send := func(ctx context.Context, kind fil.Kind, payload int) {
			body := bytes.NewReader(framed(t, kind, payload))
			bodies = append(bodies, body)
			go post(ctx, gate, body, func(_ http.ResponseWriter, r *http.Request) { admitted <- Take(r.Context()) })
			synctest.Wait()
		}
		impatient, leave := context.WithCancel(t.Context())
		send(t.Context(), fil.PoRep, 600<<10)
		send(impatient, fil.PoRep, 600<<10)
		send(t.Context(), fil.Snap, 10_000) // which would fit
		send(t.Context(), fil.PoRep, 20_000)
		require.Len(t, admitted, 1)
		assert.Equal(t, map[fil.Kind]int{fil.PoRep: 2, fil.Snap: 1}, gate.Load().Waiting)
		assert.EqualValues(t, frameHeader+peekBytes, bodies[1].Size()-int64(bodies[1].Len()))
		first := <-admitted

		leave()
		synctest.Wait()
		require.Len(t, admitted, 1)
		second := <-admitted
		assert.Equal(t, fil.Snap, second.Kind)
		first.Release()
		first.Release()
		_, err := io.ReadAll(first.Open())
		require.Error(t, err, "its memory is gone")
		(<-admitted).Release()
		second.Release()
		assert.Equal(t, Load{Waiting: map[fil.Kind]int{}}, gate.Load())
	})
}

// Callers come and go at random while the limits change, and then the queues drain.
func TestRandomCallersStayWithinTheLimitsAndAllEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := Limits{Message: 100, Bytes: [...]int64{100, 100, 100}, Jobs: 4, Waiting: 20}
		q := &queues{limits: limits}
		var held, jobsHeld [jobs.Classes]atomic.Int64
		var served atomic.Int64
		var callers sync.WaitGroup
		for seed := range uint64(2000) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
				time.Sleep(upTo(100 * time.Second))
				ctx, cancel := context.WithTimeout(t.Context(), upTo(20*time.Second))
				defer cancel()
				kind, size := fil.Kinds()[seed%4], random.Int64N(101)
				room, err := q.enter(ctx, Call{Kind: kind}, size, seed%5 != 0)
				if err != nil {
					return
				}
				class := jobs.ClassOf(kind)
				assert.LessOrEqual(t, held[class].Add(size), limits.Bytes[class])
				assert.LessOrEqual(t, jobsHeld[class].Add(1), int64(limits.Jobs))
				time.Sleep(upTo(time.Second))
				held[class].Add(-size)
				jobsHeld[class].Add(-1)
				served.Add(1)
				room.leave()
			})
		}
		time.Sleep(50 * time.Second)
		q.SetLimits(Limits{Message: 50, Bytes: [...]int64{50, 50, 50}, Jobs: 1, Waiting: 20})
		time.Sleep(40 * time.Second)
		<-q.Drain(jobs.WindowPoSt)
		before := served.Load()
		q.Close()
		callers.Wait()
		assert.Greater(t, before, int64(500))
		assert.Equal(t, before, served.Load())
		assert.Equal(t, Load{Waiting: map[fil.Kind]int{}}, q.Load())
	})
}

// Whatever arrives, nothing stays held, and what passes is the request that protobuf reads.
func FuzzGuard(f *testing.F) {
	valid := framed(f, fil.WindowPoSt, 5000)
	other := framed(f, fil.Snap, 10)[frameHeader:]
	merged := slices.Concat(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(valid)-frameHeader+len(other))), valid[frameHeader:], other)
	for _, seed := range [][]byte{nil, valid, merged, valid[:3], valid[:900], valid[:5000], append(valid, valid...), {0, 0, 0, 0, 1, 0x0a}, {0, 255, 255, 255, 255}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		gate := newGate()
		post(t.Context(), gate, bytes.NewReader(data), func(_ http.ResponseWriter, r *http.Request) {
			request := Take(r.Context())
			defer request.Release()
			message, err := io.ReadAll(request.Open())
			require.NoError(t, err)
			var want pb.ProveRequest
			require.NoError(t, proto.Unmarshal(data[frameHeader:][:binary.BigEndian.Uint32(data[1:])], &want))
			got, err := cuzk.DecodeRequest(message)
			require.NoError(t, err)
			require.True(t, proto.Equal(want.GetSubmit(), got))
		})
		require.Zero(t, gate.Load().Bytes)
	})
}
