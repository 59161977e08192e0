package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
)

func TestNoProverOutlivesItsFront(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.start(t, nil)
	prover := d.prover(t)
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", prover))
	require.NoError(t, err)
	assert.Equal(t, "kiln-prover\n", string(name))
	require.NoError(t, syscall.Kill(prover, syscall.SIGSTOP)) // so that it cannot see its link close
	require.NoError(t, d.front.Process.Kill())
	eventually(t, func() bool { return hasEnded(prover) })
}

func TestASignalToTheWholeServiceStillDrains(t *testing.T) {
	t.Parallel()
	c := &curio{next: fakeRequests, spawned: install(t)}
	c.start(t, nil)
	before := c.prover(t)
	require.NoError(t, c.front.Process.Signal(syscall.SIGHUP))
	eventually(t, func() bool { return strings.Contains(c.logged.String(), "msg=reloaded") })
	assert.NotEqual(t, before, c.prover(t))

	var last int
	c.through(t, 1, func(prover int) {
		last = prover
		require.NoError(t, syscall.Kill(prover, syscall.SIGTERM))
		require.NoError(t, c.front.Process.Signal(syscall.SIGTERM))
		c.waitFor(t, func(s *pb.GetStatusResponse) bool { return s.GetDaemon().GetState() == string(draining) })
	})
	require.NoError(t, c.wait())
	assert.Zero(t, c.failedTries[fil.WindowPoSt].Load()+c.failedTries[fil.WinningPoSt].Load())
	assert.NotContains(t, c.logged.String(), "the prover ended")
	assert.True(t, hasEnded(last))
}

func TestAPanicIsInTheErrorAndKeepsTheLogJSON(t *testing.T) {
	t.Parallel()
	d := install(t, "logging.format = 'json'")
	d.start(t, nil)
	resp, err := d.client.Prove(t.Context(), &pb.ProveRequest{Submit: request(fil.PoRep, "", []byte("panic"))})
	require.NoError(t, err)
	assert.Regexp(t, "keeps ending the prover.*exit status 2: panic: on this request", resp.GetResult().GetErrorMessage())
	require.NoError(t, d.front.Process.Signal(syscall.SIGTERM))
	require.NoError(t, d.wait())
	assert.Contains(t, d.logged.String(), `"msg":"goroutine `)
	for line := range strings.Lines(d.logged.String()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

// A fakeSystemd takes a service's messages, and keeps the sockets that come with them.
type fakeSystemd struct {
	socket string
	mu     sync.Mutex
	states []string
	names  []string
	stored []*os.File
}

func startSystemd(t *testing.T, socket string) *fakeSystemd {
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &fakeSystemd{socket: socket}
	go func() {
		for message, rights := make([]byte, 256), make([]byte, 256); ; {
			n, m, _, _, err := conn.ReadMsgUnix(message, rights)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.states = append(s.states, string(message[:n]))
			if control, _ := unix.ParseSocketControlMessage(rights[:m]); len(control) > 0 {
				fds, _ := unix.ParseUnixRights(&control[0])
				s.stored = append(s.stored, os.NewFile(uintptr(fds[0]), ""))
				s.names = append(s.names, strings.TrimPrefix(string(message[:n]), "FDSTORE=1\nFDNAME="))
			}
			s.mu.Unlock()
		}
	}()
	return s
}

// launch makes a command start as the service.
func (s *fakeSystemd) launch(cmd *exec.Cmd) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+s.socket, "WATCHDOG_USEC=10000000",
		fmt.Sprint("LISTEN_FDS=", len(s.stored)), "LISTEN_FDNAMES="+strings.Join(s.names, ":"))
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `LISTEN_PID=$$ exec "$@"`, "sh"}, cmd.Args...)
	cmd.ExtraFiles, s.states = s.stored, nil
}

func (s *fakeSystemd) waitFor(t *testing.T, state string) {
	t.Helper()
	eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return strings.Contains(strings.Join(s.states, "\n"), state)
	})
}

func TestUnderSystemdTheSocketOutlivesTheFront(t *testing.T) {
	t.Parallel()
	c := &curio{next: fakeRequests, spawned: install(t)}
	c.configure(t, fmt.Sprintf("daemon.status_listen = %q", c.path("status")))
	systemd := startSystemd(t, c.path("notify"))
	c.start(t, systemd.launch)
	systemd.waitFor(t, "READY=1")
	systemd.waitFor(t, "WATCHDOG=1")
	require.Len(t, systemd.stored, 2)
	c.prove(t, fil.WinningPoSt)

	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		require.NoError(t, c.front.Process.Signal(signal))
		_ = c.wait()
		c.conn.WaitForStateChange(t.Context(), connectivity.Ready)
		var call sync.WaitGroup
		call.Go(func() { c.prove(t, fil.WinningPoSt) })
		eventually(t, func() bool { return c.conn.GetState() != connectivity.Idle })
		c.configure(t, "")
		c.start(t, systemd.launch)
		call.Wait()
		systemd.waitFor(t, "FDSTOREREMOVE=1\nFDNAME="+systemd.names[1]) // the status address, which has gone
	}
	assert.EqualValues(t, 3, c.proved[fil.WinningPoSt].Load())
	assert.Len(t, systemd.stored, 2)
}

// A sharedCodec sends one encoding in every call, so that the client holds it only once.
type sharedCodec struct {
	encoding.CodecV2
	message []byte
}

func (c sharedCodec) Marshal(any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(c.message)}, nil
}

// peakBytes returns the most memory that a process has had.
func peakBytes(t *testing.T, pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kiB, err := strconv.ParseInt(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1], 10, 64)
	require.NoError(t, err)
	return kiB << 10
}

// The requests are real, and so is the prover that decodes and keeps them. It has no key, and
// so no witness: the budget's share for those must stay free.
func TestAHundredLargeRequestsWaitWithinTheBudget(t *testing.T) {
	if os.Getenv(fullVariable) == "" {
		t.Skip("`make test-daemon-full` runs this")
	}
	const budget = 8 << 30
	d := install(t, fmt.Sprintf("srs.param_cache = %q", t.TempDir()), fmt.Sprint("memory.total_budget = ", budget))
	d.write(t, realName, "")
	d.start(t, nil)
	prover := d.prover(t)
	d.write(t, holdName, fmt.Sprint(prover))
	var calls sync.WaitGroup
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	for _, kind := range []fil.Kind{fil.PoRep, fil.WindowPoSt} {
		req, _ := simulated(t, "", simulate.Spec{Proof: fil.Circuit{Kind: kind, Size: fil.Size32GiB}.Usual()})
		message, err := proto.Marshal(&pb.ProveRequest{Submit: req})
		require.NoError(t, err)
		t.Logf("100 %v requests of %d MiB", kind, len(message)>>20)
		for range 100 {
			calls.Go(func() {
				resp, err := d.client.Prove(ctx, nil, grpc.ForceCodecV2(sharedCodec{encoding.GetCodecV2(grpcproto.Name), message}))
				if ctx.Err() == nil && assert.NoError(t, err) {
					assert.Contains(t, resp.GetResult().GetErrorMessage(), "no key for 32GiB")
				}
			})
		}
	}
	status := d.waitFor(t, func(s *pb.GetStatusResponse) bool {
		return s.GetQueues()[0].GetPending()+s.GetQueues()[2].GetPending() == 200
	})
	start := time.Now()
	resp, err := d.client.Prove(t.Context(), &pb.ProveRequest{Submit: request(fil.WinningPoSt, "", make([]byte, 200<<10))})
	require.NoError(t, err)
	t.Logf("a WinningPoSt on their connection was answered %v after %v", resp.GetResult().GetStatus(), time.Since(start))
	require.NoError(t, os.Remove(d.path(holdName)))
	d.waitFor(t, func(s *pb.GetStatusResponse) bool { return s.GetTotalProofsFailed() > 20 }) // so the queues have turned over several times
	leave()
	calls.Wait()

	front, back, share := peakBytes(t, d.front.Process.Pid), peakBytes(t, prover), budget-int64(status.GetPinnedMemoryLimitBytes())
	t.Logf("peaks: front %d MiB, prover %d MiB; the budget has %d MiB for requests and the program", front>>20, back>>20, share>>20)
	assert.Less(t, front+back, share)
}
