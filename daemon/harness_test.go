package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
)

// patience is how long a test waits for what should happen at once.
const patience = 2 * time.Minute

// A fakeProver's proof is a hash of the payloads. Its jobs are synthesised at once, reach
// a card unless they are sealing, and end when the test lets them.
type fakeProver struct {
	finish   chan struct{} // closed to let jobs end
	warm     chan error    // gives each Preload its result
	runs     atomic.Int64
	preloads atomic.Int64
	due      atomic.Pointer[time.Time] // of the last job
	closed   atomic.Bool
	opens    atomic.Int64
	failures atomic.Int64 // for want of a key
	// openError, if set, decides whether an engine opens.
	openError atomic.Pointer[func(child.Environment) error]
	engine    atomic.Pointer[fakeEngine] // the latest
	outage    time.Duration              // the limit, if it is to be reached
	overdue   time.Duration              // likewise
	reopen    time.Duration              // the first pause between tries of a card that is out
	jobError  atomic.Pointer[error]      // if set, what the jobs end with
	crash     func()                     // ends the latest without a word

	mu     sync.Mutex
	status engine.Status
}

// A fakeEngine is one of a fakeProver's lives.
type fakeEngine struct {
	*fakeProver
	env       child.Environment
	lost      chan struct{}
	loseCards func()
}

func newFakeProver() *fakeProver {
	f := &fakeProver{finish: make(chan struct{}), warm: make(chan error, 1)}
	f.status.Devices = []engine.DeviceStatus{{Name: "Fake"}}
	return f
}

func (f *fakeProver) open(_ context.Context, env child.Environment) (child.Engine, error) {
	defer f.opens.Add(1)
	if decide := f.openError.Load(); decide != nil {
		if err := (*decide)(env); err != nil {
			return nil, err
		}
	}
	e := &fakeEngine{fakeProver: f, env: env, lost: make(chan struct{})}
	e.loseCards = sync.OnceFunc(func() { close(e.lost) })
	f.engine.Store(e)
	return e, nil
}

// breakCards makes the present engine lose its cards, and later ones find none, until mend.
func (f *fakeProver) breakCards() (mend func()) {
	f.openError.Store(new(func(child.Environment) error { return fmt.Errorf("%w: fell off the bus", engine.ErrNoDevice) }))
	f.engine.Load().loseCards()
	return func() { f.openError.Store(nil) }
}

func fakeProof(req *pb.SubmitProofRequest) []byte {
	sum := sha256.Sum256(bytes.Join(append([][]byte{req.GetVanillaProof()}, req.GetVanillaProofs()...), nil))
	return sum[:]
}

var errNoVRAM = fmt.Errorf("%w: %w", engine.ErrOutOfMemory, device.ErrNoRoom)

// Prepare acts on payloads that say "bad", "damaged", "poison" and "illegal", and on "large", which
// needs a large card. With srs.plain_keys it has no keys.
func (f *fakeEngine) Prepare(_ context.Context, req *pb.SubmitProofRequest) (child.ProveFunc, error) {
	switch payload := string(req.GetVanillaProof()) + string(bytes.Join(req.GetVanillaProofs(), nil)); {
	case payload == "bad":
		return nil, fmt.Errorf("%w: sector 7 \xff", engine.ErrBadInput)
	case payload == "damaged":
		return nil, &filecoin.SectorsError{Total: 1, Bad: []filecoin.BadSector{{Number: 7, Err: errors.New("comm_r differs")}}}
	case payload == "poison":
		f.crash()
	case payload == "illegal":
		f.loseCards()
		return nil, engine.ErrNoDevice
	case payload == "large" && f.lacksLargeCard():
		return nil, errNoVRAM
	case f.env.Config.PlainKeys:
		f.failures.Add(1)
		return nil, fmt.Errorf("%w: the disk has gone", engine.ErrBadKey)
	}
	proof := fakeProof(req)
	return func(ctx context.Context, job *child.Job) (jobs.Output, error) {
		f.due.Store(&job.Due)
		f.runs.Add(1)
		event := engine.Event{
			Kind: engine.SynthStart, Job: job.Name(), Tag: job, Time: time.Now(),
			Key: fil.Circuit{Kind: job.Kind, Size: fil.Size2KiB}.ID(), KeyTag: filecoin.KeyTag{Kind: job.Kind},
		}
		f.env.Observe(event)
		if event.Elapsed = time.Millisecond; job.Kind.IsPoSt() {
			for _, event.Kind = range []engine.EventKind{engine.ComputeStart, engine.SynthEnd} {
				f.env.Observe(event)
			}
		}
		select {
		case <-f.finish:
			if err := f.jobError.Load(); err != nil {
				return jobs.Output{}, *err
			}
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
func (f *fakeEngine) OutOfService() <-chan struct{}                         { return f.lost }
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
	keyDir   string
	file     string // its config file, which is empty at first
	logged   *logText
	shutDown context.CancelFunc
	wait     func() error // for serve to return
}

// startFake returns a daemon as Run makes it, which has a prover unless that cannot open.
func startFake(t *testing.T, settings map[string]string) *testDaemon {
	t.Helper()
	return startWith(t, settings, newFakeProver(), false)
}

// startSupervised is startFake for a daemon that starts another prover when one ends.
func startSupervised(t *testing.T, settings map[string]string) *testDaemon {
	t.Helper()
	return startWith(t, settings, newFakeProver(), true)
}

func startWith(t *testing.T, settings map[string]string, fake *fakeProver, restarts bool) *testDaemon {
	t.Helper()
	var latest atomic.Pointer[net.Conn]
	fake.crash = func() { _ = (*latest.Load()).Close() }
	h := inProcess(nil)
	h.restarts, h.limits.Outage = restarts, cmp.Or(fake.outage, h.limits.Outage)
	h.limits.Overdue, h.limits.Reopen = cmp.Or(fake.overdue, h.limits.Overdue), cmp.Or(fake.reopen, h.limits.Reopen)
	h.program = func(log, _ io.Writer) (supervisor.Program, error) {
		return supervisor.InProcess(func(conn net.Conn) error {
			return child.Serve(conn, log, func(ctx context.Context, env child.Environment) (child.Engine, error) {
				latest.Store(&conn)
				return fake.open(ctx, env)
			})
		}), nil
	}
	d := start(t, settings, h)
	d.fake = fake
	eventually(t, func() bool { return d.provers.State().PID != 0 || fake.openError.Load() != nil })
	return d
}

func start(t *testing.T, settings map[string]string, h host) *testDaemon {
	t.Helper()
	all := map[string]string{
		"daemon.listen": "127.0.0.1:0", "daemon.status_listen": "127.0.0.1:0", "daemon.drain_timeout": "0",
		"srs.param_cache": t.TempDir(), "gpus.backend": "cpu", "memory.total_budget": "2GiB",
	}
	maps.Copy(all, settings)
	d := &testDaemon{logged: new(logText), keyDir: all["srs.param_cache"], file: filepath.Join(t.TempDir(), "kiln.toml")}
	d.configure(t, "")
	if h.limits == supervisor.UsualLimits() {
		h.limits.Outage = patience // so that no state depends on the machine's speed
	}
	var err error
	d.service, err = newService(Options{ConfigFile: d.file, Settings: all, Log: d.logged}, h)
	require.NoError(t, err)
	on, err := d.openSockets()
	require.NoError(t, err)
	d.address, d.url = listen.Address(on.grpc).String(), "http://"+on.status.Addr().String()

	var ctx context.Context
	ctx, d.shutDown = context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- d.serve(ctx, on, nil) }()
	d.wait = sync.OnceValue(func() error { return <-served })
	t.Cleanup(func() {
		d.shutDown()
		d.jobs.Stop(jobs.Classes) // or a PoSt would get its overtime
		_ = d.wait()
		d.close()
		eventually(t, func() bool { return d.gate.Load().Bytes == 0 }) // no request leaks its bytes
	})
	d.conn = dial(t, d.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	d.client = pb.NewProvingEngineClient(d.conn)
	return d
}

// configure writes the config file.
func (d *testDaemon) configure(t *testing.T, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(d.file, []byte(text), 0o600))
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

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (d *testDaemon) output() string {
	d.out.Settle()
	return d.logged.String()
}

// waitForLog is for the prover's lines, which output does not wait for.
func (d *testDaemon) waitForLog(t *testing.T, pattern string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Regexp(t, pattern, d.output()) }, patience, time.Millisecond)
}

func (d *testDaemon) assertSamples(t *testing.T, samples ...string) {
	t.Helper()
	_, text := d.get(t, "/metrics")
	assert.Subset(t, strings.Split(text, "\n"), samples)
}

func (d *testDaemon) waitForWaitingCalls(t *testing.T, kind fil.Kind, n int) {
	t.Helper()
	eventually(t, func() bool { return d.gate.Load().Waiting[kind] == n })
}

// goExpectProof starts a call, and returns a function that waits for it and checks its proof.
func (d *testDaemon) goExpectProof(t *testing.T, req *pb.SubmitProofRequest) func() {
	wait := d.goProve(t.Context(), req)
	return func() {
		t.Helper()
		result, err := wait()
		require.NoError(t, err)
		require.Equal(t, fakeProof(req), result.GetProof(), result.GetErrorMessage())
	}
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
