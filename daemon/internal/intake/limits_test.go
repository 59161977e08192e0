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
	post(t.Context(), gate.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { passed = true })), bytes.NewReader(frame))
	return passed
}

func TestLimitsAdmitTheirOwnValue(t *testing.T) {
	frame := framed(t, fil.PoRep, 10_000)
	size := int64(len(frame) - frameHeader)
	for _, limit := range []int64{size, size - 1} {
		message, held := newGate(), newGate()
		message.opts.Message, held.opts.Held[0] = limit, limit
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
		message, err := proto.Marshal(&pb.ProveRequest{Submit: &pb.SubmitProofRequest{VanillaProofs: proofs}})
		require.NoError(t, err)
		return message
	}
	for name, test := range map[string]struct {
		message []byte
		want    bool
	}{
		"a partition of empty entries, for the prover to name": {list(2349, 0), true},
		"many small proofs":           {list(20_000, bytesPerField), true},
		"many empty entries":          {list(20_000, 0), false},
		"the same, in merged parts":   {bytes.Repeat(list(100, 0), 200), false},
		"the same, before a bad byte": {append(list(20_000, 0), 0xff), false},
	} {
		gate := newGate()
		gate.opts.Message, gate.opts.Held[0] = 8<<20, 8<<20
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
	server, listener := &http.Server{Handler: handler, Protocols: &h2}, make(pipeListener)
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
	for sent, allowed := range map[int]time.Duration{0: 30 * time.Second, 100: 30 * time.Second, 10_000: 33 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			gate, dropped := newGate(), make(chan error, 1)
			gate.opts.Message, gate.opts.Held[0] = 4<<20, 4<<20
			gate.opts.Dropped = func(_ string, reason error) { dropped <- reason }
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
			resp, err := serve(t, gate.Guard(nil)).RoundTrip(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			assert.Equal(t, allowed, time.Since(start))
			assert.Equal(t, "14", resp.Header.Get("Grpc-Status"), "UNAVAILABLE")
			assert.ErrorContains(t, <-dropped, "stalled")
			assert.Zero(t, gate.Held())
		})
	}
}
