package intake

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// admits reports whether a frame gets past the gate.
func admits(t *testing.T, gate *Gate, frame []byte) (passed bool) {
	post(t.Context(), gate, bytes.NewReader(frame), func(http.ResponseWriter, *http.Request) { passed = true })
	return passed
}

func TestLimitsAdmitTheirOwnValue(t *testing.T) {
	frame := framed(t, fil.PoRep, 10_000)
	size := int64(len(frame) - frameHeader)
	for _, limit := range []int64{size, size - 1} {
		message, held := newGate(), newGate()
		message.limits.Message, held.limits.Bytes[0] = limit, limit
		assert.Equal(t, limit == size, admits(t, message, frame))
		assert.Equal(t, limit == size, admits(t, held, frame))
	}
}

func TestFieldsAreBoundedByTheRequestsSize(t *testing.T) {
	list := func(entries, size int) []byte {
		proofs := make([][]byte, entries)
		for i := range proofs {
			proofs[i] = make([]byte, size)
		}
		message, err := proto.Marshal(&pb.ProveRequest{Submit: &pb.SubmitProofRequest{ProofKind: pb.ProofKind_POREP_SEAL_COMMIT, VanillaProofs: proofs}})
		require.NoError(t, err)
		return message
	}
	for name, test := range map[string]struct {
		message []byte
		want    bool
	}{
		"a partition of empty entries, for the prover to name": {list(2349, 0), true},
		"many small proofs":           {list(20_000, 256), true},
		"many empty entries":          {list(20_000, 0), false},
		"the same, in merged parts":   {bytes.Repeat(list(100, 0), 200), false},
		"the same, before a bad byte": {append(list(20_000, 0), 0xff), false},
	} {
		gate := newGate()
		gate.limits.Message, gate.limits.Bytes[0] = 8<<20, 8<<20
		frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(test.message))), test.message...)
		assert.Equal(t, test.want, admits(t, gate, frame), name)
	}
}

// A pipeListener accepts the connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// serve returns a client of an HTTP/2 server in memory.
func serve(t *testing.T, handler http.Handler) *http.Transport {
	var h2 http.Protocols
	h2.SetUnencryptedHTTP2(true)
	server, listener := &http.Server{Handler: handler, Protocols: &h2, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}, make(pipeListener)
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	return &http.Transport{Protocols: &h2, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}}
}

func TestAStalledUploadIsDroppedReportedAndWorthARetry(t *testing.T) {
	frame := framed(t, fil.PoRep, 3<<20)
	for _, sent := range []int{0, 100, 10_000} {
		synctest.Test(t, func(t *testing.T) {
			gate, dropped := newGate(), make(chan error, 1)
			gate.limits.Message, gate.limits.Bytes[0] = 4<<20, 4<<20
			gate.unserved = func(_ Call, reason error) { dropped <- reason }
			never, sender := io.Pipe()
			defer sender.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			body := struct {
				io.Reader
				io.Closer
			}{io.MultiReader(bytes.NewReader(frame[:sent]), never), never}
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+pb.ProvingEngine_Prove_FullMethodName, body)
			require.NoError(t, err)

			start := time.Now()
			resp, err := serve(t, gate.Guard(nil, anyone)).RoundTrip(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			assert.WithinDuration(t, start.Add(stallTime), time.Now(), time.Second)
			assert.Equal(t, "14", resp.Header.Get("Grpc-Status"), "UNAVAILABLE")
			assert.ErrorContains(t, <-dropped, "stalled")
			assert.Zero(t, gate.Load().Bytes)
		})
	}
}

// A slowReader gives 16 KiB at a time, after a pause.
type slowReader struct {
	io.Reader
	pause time.Duration
}

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(s.pause)
	return s.Reader.Read(p[:min(len(p), 16<<10)])
}

func TestNeitherASlowUploadNorALongWaitIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, arrived := newGate(), false
		room, err := gate.enter(t.Context(), Call{Kind: fil.PoRep}, 1<<20, false)
		require.NoError(t, err)
		time.AfterFunc(time.Hour, room.leave)
		body := slowReader{bytes.NewReader(framed(t, fil.PoRep, 1<<20-2000)), stallTime - time.Second}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost"+pb.ProvingEngine_Prove_FullMethodName, body)
		require.NoError(t, err)
		resp, err := serve(t, gate.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived = true }), anyone)).RoundTrip(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.True(t, arrived, resp.Header.Get("Grpc-Message"))
		time.Sleep(stallTime) // for the client's last read
	})
}
