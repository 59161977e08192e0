package daemon

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// patience is how long a test waits for what should happen at once.
const patience = 2 * time.Minute

// A fakeProver's proof is a hash of the payloads. Its jobs are synthesised at once, reach
// a card unless they are sealing, and end when the test lets them.
type fakeProver struct {
	observe  func(engine.Event)
	finish   chan struct{} // closed to let jobs end
	warm     chan error    // gives each Preload its result
	lost     chan struct{}
	runs     atomic.Int64
	preloads atomic.Int64
	due      atomic.Pointer[time.Time] // of the last job
	closed   atomic.Bool

	mu     sync.Mutex
	status engine.Status
}

func fakeProof(req *pb.SubmitProofRequest) []byte {
	sum := sha256.Sum256(bytes.Join(append([][]byte{req.GetVanillaProof()}, req.GetVanillaProofs()...), nil))
	return sum[:]
}

func (f *fakeProver) Prepare(_ context.Context, req *pb.SubmitProofRequest) (proveFunc, error) {
	if string(req.GetVanillaProof()) == "bad" {
		return nil, fmt.Errorf("%w: sector 7 \xff", engine.ErrBadInput)
	}
	proof := fakeProof(req)
	return func(ctx context.Context, job *jobs.Job, due time.Time) (jobs.Output, error) {
		f.due.Store(&due)
		f.runs.Add(1)
		event := engine.Event{Kind: engine.SynthStart, Job: displayName(job), Tag: job, Key: fil.Circuit{Kind: job.Kind, Size: fil.Size2KiB}.ID(), KeyTag: filecoin.KeyTag{Kind: job.Kind}, Time: time.Now()}
		f.observe(event)
		if event.Elapsed = time.Millisecond; job.Kind.IsPoSt() {
			for _, event.Kind = range []engine.EventKind{engine.ComputeStart, engine.SynthEnd} {
				f.observe(event)
			}
		}
		select {
		case <-f.finish:
			return jobs.Output{Proof: proof, QueueWait: time.Second, KeyLoad: 2 * time.Second, Synthesis: 3 * time.Second, Compute: 4 * time.Second}, nil
		case <-ctx.Done():
			return jobs.Output{}, ctx.Err()
		}
	}, nil
}

func (f *fakeProver) Preload(ctx context.Context, _ fil.Circuit) (bool, error) {
	f.preloads.Add(1)
	select {
	case err := <-f.warm:
		return false, err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (*fakeProver) Evict(context.Context, fil.Circuit) (int64, bool, error) { return 0, false, nil }
func (f *fakeProver) OutOfService() <-chan struct{}                         { return f.lost }
func (f *fakeProver) Close() error                                          { f.closed.Store(true); return nil }

func (f *fakeProver) Status() engine.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

func (f *fakeProver) setStatus(status engine.Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status = status
}

// A testDaemon serves on addresses of its own until the test ends.
type testDaemon struct {
	*service
	fake     *fakeProver
	client   pb.ProvingEngineClient
	conn     *grpc.ClientConn
	address  string
	url      string
	logged   *logText
	shutDown context.CancelFunc
	wait     func() error // for serve to return
}

func startFake(t *testing.T, settings map[string]string) *testDaemon {
	t.Helper()
	fake := &fakeProver{finish: make(chan struct{}), warm: make(chan error, 1), lost: make(chan struct{})}
	fake.status.Devices = []engine.DeviceStatus{{Name: "Fake"}}
	d := start(t, settings, func(s *service) prover {
		fake.observe = s.observe
		return fake
	})
	d.fake = fake
	return d
}

func start(t *testing.T, settings map[string]string, open func(*service) prover) *testDaemon {
	t.Helper()
	all := map[string]string{
		"daemon.listen": "127.0.0.1:0", "daemon.status_listen": "127.0.0.1:0", "daemon.drain_timeout": "0",
		"srs.param_cache": t.TempDir(), "gpus.backend": "cpu",
	}
	maps.Copy(all, settings)
	c, err := config.Load("", all)
	require.NoError(t, err)
	plan, err := c.PlanMemory(memlimit.Limit{Bytes: 8 << 30})
	require.NoError(t, err)

	d := &testDaemon{logged: new(logText)}
	d.service = newService(c, plan, relay.NewWriter(d.logged))
	on, err := openSockets(c, d.log)
	require.NoError(t, err)
	d.prover = open(d.service)
	d.address, d.url = listen.Address(on.grpc).String(), "http://"+on.status.Addr().String()

	var ctx context.Context
	ctx, d.shutDown = context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- d.serve(ctx, on, nil) }()
	d.wait = sync.OnceValue(func() error { return <-served })
	t.Cleanup(func() {
		d.shutDown()
		for _, job := range d.jobs.Unfinished() { // or a WinningPoSt would get its overtime
			d.jobs.Cancel(job)
		}
		_ = d.wait()
		eventually(t, func() bool { return d.snapshot().Memory.Requests == 0 }) // no request leaks its bytes
	})
	d.conn = dial(t, d.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	d.client = pb.NewProvingEngineClient(d.conn)
	return d
}

func dial(t *testing.T, address string, option grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(address, option, grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// A logText is a log that stalls while a test holds mu.
type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (d *testDaemon) output() string {
	d.out.Settle()
	d.logged.mu.Lock()
	defer d.logged.mu.Unlock()
	return d.logged.text.String()
}

func (d *testDaemon) get(t *testing.T, path string) (code int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, d.url+path, nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(text)
}

func (d *testDaemon) mustSubmit(t *testing.T, req *pb.SubmitProofRequest) string {
	t.Helper()
	resp, err := d.client.SubmitProof(t.Context(), req)
	require.NoError(t, err)
	return resp.GetJobId()
}

func (d *testDaemon) await(t *testing.T, id string) *pb.AwaitProofResponse {
	t.Helper()
	resp, err := d.client.AwaitProof(t.Context(), &pb.AwaitProofRequest{JobId: id, TimeoutMs: millis(patience)})
	require.NoError(t, err)
	return resp
}

// goProve calls Prove, and returns a function that waits for the answer.
func (d *testDaemon) goProve(ctx context.Context, req *pb.SubmitProofRequest) func() (*pb.AwaitProofResponse, error) {
	var resp *pb.ProveResponse
	failed := make(chan error, 1)
	go func() {
		var err error
		resp, err = d.client.Prove(ctx, &pb.ProveRequest{Submit: req})
		failed <- err
	}()
	return func() (*pb.AwaitProofResponse, error) {
		err := <-failed
		return resp.GetResult(), err
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

func (d *testDaemon) waitForRuns(t *testing.T, n int64) {
	t.Helper()
	eventually(t, func() bool { return d.fake.runs.Load() == n })
}

func (d *testDaemon) waitForState(t *testing.T, want state) {
	t.Helper()
	eventually(t, func() bool { return d.currentState() == want })
}

func request(kind fil.Kind, id string, payload []byte) *pb.SubmitProofRequest {
	req := &pb.SubmitProofRequest{RequestId: id, ProofKind: pb.ProofKind(kind), MinerId: 1000}
	if kind == fil.PoRep {
		req.VanillaProof = payload
	} else {
		req.VanillaProofs = [][]byte{payload}
	}
	return req
}
