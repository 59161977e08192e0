package intake

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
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

func post(ctx context.Context, handler http.Handler, body io.Reader) http.Header {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, pb.ProvingEngine_Prove_FullMethodName, body))
	return w.Header()
}

func newGate() *Gate {
	return NewGate(Options{Message: 1 << 20, Held: [...]int64{1 << 20, 1 << 20, 1 << 20}, Refused: func(jobs.Class, error) {}, Dropped: func(string, error) {}})
}

func TestRefusalReadsOnlyTheHead(t *testing.T) {
	body := bytes.NewReader(framed(t, fil.PoRep, 2<<20))
	header := post(t.Context(), newGate().Guard(nil), body)
	assert.Equal(t, "8", header.Get("Grpc-Status"))
	assert.EqualValues(t, frameHeader+peekBytes, body.Size()-int64(body.Len()))
}

func TestEachClassDecodesFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		holds := make(chan *Hold, 10)
		var gaveUp atomic.Int64
		handler := gate.Guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			holds <- Take(r.Context())
		}))
		ctx, leave := context.WithCancel(t.Context())
		for range decoders + 2 {
			go func() {
				if post(ctx, handler, bytes.NewReader(framed(t, fil.PoRep, 10_000))).Get("Grpc-Status") == "1" {
					gaveUp.Add(1)
				}
			}()
		}
		synctest.Wait()
		require.Len(t, holds, decoders)
		post(ctx, handler, bytes.NewReader(framed(t, fil.WinningPoSt, 10_000)))
		require.Len(t, holds, decoders+1)

		first := <-holds
		first.Decoded()
		synctest.Wait()
		require.Len(t, holds, decoders+1)
		leave()
		synctest.Wait()
		assert.EqualValues(t, 1, gaveUp.Load())
		assert.Equal(t, [...]int64{(decoders + 1) * first.size, 0, first.size}, gate.Held())

		for holds <- first; len(holds) > 0; {
			hold := <-holds
			hold.Release()
			hold.Release()
		}
		assert.Zero(t, gate.Held())
	})
}

// Whatever arrives, nothing stays held, and the server gets one message at most.
func FuzzGuard(f *testing.F) {
	valid := framed(f, fil.WindowPoSt, 5000)
	for _, seed := range [][]byte{nil, valid, valid[:3], valid[:900], valid[:5000], append(valid, valid...), {0, 0, 0, 0, 1, 0x0a}, {0, 255, 255, 255, 255}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		gate := newGate()
		post(t.Context(), gate.Guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			got, err := io.ReadAll(r.Body)
			require.NoError(t, err)
			require.Equal(t, data[:min(len(data), frameHeader+int(binary.BigEndian.Uint32(data[1:])))], got)
		})), bytes.NewReader(data))
		require.Zero(t, gate.Held())
	})
}
