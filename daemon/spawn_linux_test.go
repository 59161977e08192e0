package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// The test binary is a front or a prover when its argument says so. They take their orders from
// files in the working folder.
const (
	configName = "kiln.toml"
	// While holdName exists, the prover whose process id it holds finishes no job.
	holdName = "hold"
	// While noCardsName exists, no card works.
	noCardsName = "no-cards"
	// With realName the prover is the real one.
	realName = "real"
)

func TestMain(m *testing.M) {
	var err error
	switch os.Args[len(os.Args)-1] {
	case "front":
		err = beFront()
	case "prover":
		err = runProver(openOrdered)
	default:
		m.Run()
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func exists(path string) bool { return errorOf(os.Stat(path)) == nil }

func beFront() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	opts := Options{ConfigFile: configName, Log: os.Stderr}
	if os.Getenv("KILN_TEST_FROZEN") == "" {
		return Supervise(ctx, opts, "prover")
	}
	h, err := ownProcess([]string{"prover"}, nil)
	if err == nil {
		h.limits.Frozen, err = time.ParseDuration(os.Getenv("KILN_TEST_FROZEN"))
	}
	if err != nil {
		return err
	}
	return run(ctx, opts, h)
}

// An orderedEngine obeys holdName and noCardsName.
type orderedEngine struct {
	child.Engine
	lost chan struct{}
}

func openOrdered(ctx context.Context, env child.Environment) (child.Engine, error) {
	if exists(noCardsName) || os.Getenv("KILN_TEST_RELEASE") == "without-kernels" {
		return nil, fmt.Errorf("%w: no card passed its test", engine.ErrNoDevice)
	}
	fake := newFakeProver()
	close(fake.finish)
	open := fake.open
	if exists(realName) {
		open = child.OpenFilecoin
	}
	opened, err := open(ctx, env)
	e := orderedEngine{opened, make(chan struct{})}
	go func() {
		for !exists(noCardsName) {
			time.Sleep(20 * time.Millisecond)
		}
		close(e.lost)
	}()
	return e, err
}

func (e orderedEngine) OutOfService() <-chan struct{} { return e.lost }

func (e orderedEngine) Prepare(ctx context.Context, req *pb.SubmitProofRequest) (child.ProveFunc, error) {
	if string(req.GetVanillaProof()) == "panic" {
		panic("on this request")
	}
	prove, err := e.Engine.Prepare(ctx, req)
	return func(ctx context.Context, job *child.Job) (jobs.Output, error) {
		output, err := prove(ctx, job)
		for pid, _ := os.ReadFile(holdName); string(pid) == fmt.Sprint(os.Getpid()); pid, _ = os.ReadFile(holdName) {
			time.Sleep(20 * time.Millisecond)
		}
		return output, err
	}, err
}

// A spawned daemon has processes of its own, and is installed in dir.
type spawned struct {
	dir    string
	base   string // the lines of its config file that never change
	front  *exec.Cmd
	wait   func() error
	logged *logText
	conn   *grpc.ClientConn
	client pb.ProvingEngineClient
}

// install prepares a daemon, whose settings are these lines and those of each configure.
func install(t *testing.T, settings ...string) *spawned {
	t.Helper()
	dir, err := os.MkdirTemp("", "kiln") // the test's name could make a socket's path too long
	require.NoError(t, err)
	d := &spawned{dir: dir, logged: new(logText)}
	t.Cleanup(func() {
		if t.Failed() {
			log := d.logged.String()
			t.Log(log[max(len(log)-8000, 0):])
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	d.base = strings.Join(append(settings, fmt.Sprintf("daemon.listen = %q", d.path("k")), "gpus.backend = 'cpu'", "logging.timeline = false\n"), "\n")
	d.configure(t, "")
	require.NoError(t, os.Symlink(testBinary(t), d.path("kiln")))
	d.conn = dial(t, "unix://"+d.path("k"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	d.client = pb.NewProvingEngineClient(d.conn)
	return d
}

func testBinary(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

func (d *spawned) path(name string) string { return filepath.Join(d.dir, name) }

// write replaces a file as install(1) does.
func (d *spawned) write(t *testing.T, name, text string) {
	t.Helper()
	syscall.ForkLock.RLock() // a process that is forked now would keep a script busy
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(d.path("new"), []byte(text), 0o700))
	require.NoError(t, os.Rename(d.path("new"), d.path(name)))
}

func (d *spawned) configure(t *testing.T, text string) { d.write(t, configName, d.base+text) }

// installRelease installs the test binary under another name.
func (d *spawned) installRelease(t *testing.T, name string) {
	d.write(t, "kiln", fmt.Sprintf("#!/bin/sh\nKILN_TEST_RELEASE=%s exec %q \"$@\"\n", name, testBinary(t)))
}

// start returns when the front listens. prepare may change its command first.
func (d *spawned) start(t *testing.T, prepare func(*exec.Cmd)) {
	t.Helper()
	front := exec.CommandContext(t.Context(), d.path("kiln"), "front")
	front.Dir, front.Stderr, front.Env = d.dir, d.logged, os.Environ()
	front.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // for a test that times out
	if prepare != nil {
		prepare(front)
	}
	require.NoError(t, front.Start())
	wait := sync.OnceValue(front.Wait)
	d.front, d.wait = front, wait
	t.Cleanup(func() { _ = wait() }) // killed with the test's context
	eventually(t, func() bool {
		conn, err := net.Dial("unix", d.path("k"))
		return err == nil && conn.Close() == nil
	})
}

func (d *spawned) status(t require.TestingT) *pb.GetStatusResponse {
	resp, err := d.client.GetStatus(context.Background(), &pb.GetStatusRequest{Daemon: true})
	require.NoError(t, err)
	return resp
}

func (d *spawned) waitFor(t *testing.T, condition func(*pb.GetStatusResponse) bool) *pb.GetStatusResponse {
	t.Helper()
	for end := time.Now().Add(5 * patience); ; time.Sleep(10 * time.Millisecond) {
		if status := d.status(t); condition(status) {
			return status
		} else if time.Now().After(end) {
			require.FailNow(t, "the daemon's status never came to be what was expected", "%v", status)
		}
	}
}

// prover returns the process id of the prover, once the daemon is ready and has one.
func (d *spawned) prover(t *testing.T) int {
	t.Helper()
	return int(d.waitFor(t, func(s *pb.GetStatusResponse) bool {
		return s.GetDaemon().GetProverPid() != 0 && s.GetDaemon().GetState() == string(ready)
	}).GetDaemon().GetProverPid())
}

// release returns the name that the prover was installed under.
func (d *spawned) release(t *testing.T) string {
	t.Helper()
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", d.prover(t)))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(environment), "KILN_TEST_RELEASE=")
	name, _, _ := strings.Cut(rest, "\x00")
	return name
}

func (d *spawned) reload(t *testing.T) error {
	return errorOf(d.client.Reload(t.Context(), new(pb.ReloadRequest)))
}

// hasEnded counts a zombie as ended, since a container may have nothing that reaps orphans.
func hasEnded(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return errors.Is(err, os.ErrNotExist) || strings.Contains(string(stat), ") Z ")
}
