package processor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/filecoin"
)

// An echo's seal proof is the sector's number. Sector 0's waits to be released.
type echo struct {
	filecoin.API
	released, cancelled chan struct{}
}

func (e echo) SealCommitPhase2(ctx context.Context, _ []byte, sector abi.SectorNumber, _ abi.ActorID) ([]byte, error) {
	if sector == 0 {
		select {
		case <-e.released:
		case <-ctx.Done():
			close(e.cancelled)
			return nil, ctx.Err()
		}
	}
	return []byte{byte(sector)}, nil
}

// A parent is damocles' end of a server.
type parent struct {
	t        *testing.T
	requests *os.File
	replies  *bufio.Reader
	hangUp   func() error // on the replies
	served   chan error
	echo
}

const maxLine = 200 << 10

func start(t *testing.T) *parent {
	in, requests, err := os.Pipe()
	require.NoError(t, err)
	replies, out := io.Pipe()
	p := &parent{t, requests, bufio.NewReader(replies), replies.Close, make(chan error, 1), echo{nil, make(chan struct{}), make(chan struct{})}}
	server := Server{
		Kind: Kinds()[0], MaxLine: maxLine, MaxHeld: maxLine + 100, Log: slog.New(slog.DiscardHandler),
		Prover: func() (filecoin.API, error) { return p.echo, nil },
	}
	go func() { p.served <- server.Serve(t.Context(), in, out) }()
	t.Cleanup(func() { _, _, _ = requests.Close(), replies.Close(), in.Close() })
	require.Equal(t, "c2 processor ready\n", p.next())
	return p
}

func (p *parent) send(text string) {
	_, err := io.WriteString(p.requests, text)
	require.NoError(p.t, err)
}

func (p *parent) next() string {
	line, err := p.replies.ReadString('\n')
	require.NoError(p.t, err)
	return line
}

func (p *parent) refused(id uint64, cause string) {
	p.t.Helper()
	var r reply
	require.NoError(p.t, json.Unmarshal([]byte(p.next()), &r))
	assert.Equal(p.t, id, r.ID)
	assert.Nil(p.t, r.Output)
	require.NotNil(p.t, r.ErrMsg)
	assert.Contains(p.t, *r.ErrMsg, cause)
}

// c2 returns a request of at least size bytes.
func c2(id, sector uint64, size int) string {
	return fmt.Sprintf("%-*s", size, fmt.Sprintf(`{"id":%d,"task":{"sector_id":%d,"miner_id":1000}}`, id, sector))
}

func TestRequestsOverlapAndTheEndOfInputCancelsThem(t *testing.T) {
	p := start(t)
	p.send(c2(1, 0, 0) + "\n\r\n" + c2(1<<64-1, 200, 0) + "\r\n")
	assert.Equal(t, `{"id":18446744073709551615,"err_msg":null,"output":{"proof":[200]}}`+"\n", p.next())
	require.NoError(t, p.requests.Close())
	p.refused(1, "input has ended")
	require.NoError(t, <-p.served)
	<-p.cancelled
}

func TestALastLineNeedsNoEnd(t *testing.T) {
	p := start(t)
	p.send(c2(1, 7, 0))
	require.NoError(t, p.requests.Close())
	assert.Contains(t, p.next(), `"proof":[7]`)
	require.NoError(t, <-p.served)
}

func TestTheEndOfInputEndsTheServerThoughRepliesAreUnread(t *testing.T) {
	p := start(t)
	p.send("bad\nbad\n" + c2(1, 1, 0) + "\n")
	require.NoError(t, p.requests.Close())
	require.NoError(t, <-p.served)
}

func TestTheEndOfInputIsSeenWhileARequestWaitsForRoom(t *testing.T) {
	p := start(t)
	p.send(c2(1, 0, maxLine) + "\n" + c2(2, 2, 101) + "\n")
	require.NoError(t, p.requests.Close())
	p.refused(1, "input has ended")
	require.NoError(t, <-p.served)
}

func TestABadRequestSpoilsNoOther(t *testing.T) {
	p := start(t)
	for _, bad := range []struct {
		line  string
		id    uint64
		cause string
	}{
		{`hello`, 0, "not a JSON object"},
		{`{"task":{}}`, 0, "no id"},
		{`{"id":-1}`, 0, "id: "},
		{`{"task":{,"id":4}`, 0, "not JSON"},
		{`{"id":5,"task":{"c1out":[1,`, 5, "cut off"},
		{`{"task":{"id":1},"id":6}`, 6, "not a c2 task"},
		{`{"id":7,"task":{"sector_id":"one"}}`, 7, "task.sector_id"},
	} {
		p.send(bad.line + "\n")
		p.refused(bad.id, bad.cause)
		p.send(c2(9, 1, 0) + "\n")
		assert.Contains(t, p.next(), `"proof":[1]`)
	}
}

func TestLimits(t *testing.T) {
	p := start(t)
	p.send(c2(1, 1, maxLine) + "\n")
	assert.Contains(t, p.next(), `"proof":[1]`)

	p.send(c2(2, 2, maxLine+1))
	p.refused(2, "longer than 200") // before the line has ended
	p.send(strings.Repeat("x", 3*maxLine) + "\n")

	p.send(c2(3, 0, maxLine) + "\n" + c2(4, 4, 100) + "\n")
	assert.Contains(t, p.next(), `"proof":[4]`)
	p.send(c2(5, 5, 101) + "\n")
	reply := make(chan string)
	go func() { reply <- p.next() }()
	select {
	case early := <-reply:
		require.Fail(t, "a request must wait for room", early)
	case <-time.After(50 * time.Millisecond):
	}
	close(p.released)
	assert.Contains(t, <-reply+p.next(), `"proof":[5]`)
}

func TestAParentThatStopsReadingEndsTheServer(t *testing.T) {
	p := start(t)
	require.NoError(t, p.hangUp())
	p.send(c2(1, 1, 0) + "\n")
	assert.ErrorIs(t, <-p.served, io.ErrClosedPipe)
}

func FuzzLines(f *testing.F) {
	f.Add("{\"id\":1}\n\n0123456789abcdefghij\nrest", uint8(8))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		in := bufio.NewReaderSize(iotest.HalfReader(strings.NewReader(text)), 16)
		lines := strings.Split(text, "\n")
		for _, want := range lines[:len(lines)-1] {
			line, whole, err := readLine(in, int64(limit), func(int64) error { return nil })
			require.NoError(t, err)
			require.Equal(t, len(want) <= int(limit), whole)
			if whole {
				require.Equal(t, want, string(line))
			} else {
				require.True(t, strings.HasPrefix(want, string(line)))
				require.NoError(t, skipLine(in))
			}
			if id, err := requestID(line); err != nil {
				require.Zero(t, id)
				require.Equal(t, strings.TrimSpace(string(line)) == "", errors.Is(err, errBlank))
			}
		}
	})
}
