package chaintest

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/lotus/chaintest/loopback"
)

var (
	binDir = flag.String("bin", "", "folder of kiln and patched-worker")
	keyDir = flag.String("keys", "", "folder of the development keys")
	logDir = flag.String("logs", "", "folder for each process's log")
	snap   = flag.Bool("snap", false, "also test SnapDeals")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *binDir == "" || *keyDir == "" || *logDir == "" {
		log.Fatal("run this test with `make test-chain`")
	}
	if err := loopback.Confine(); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// patience is far above any wait on a machine that is merely busy. The chain stands still meanwhile.
const patience = 15 * time.Minute

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(end), "waiting for %s; the logs are in %s", what, *logDir)
	}
}

// A logFile is read from the point at which it was marked.
type logFile struct {
	path string
	from int
}

func logNamed(t *testing.T, name string) logFile {
	require.NoError(t, os.MkdirAll(*logDir, 0o755))
	return logFile{path: filepath.Join(*logDir, name+".log")}.marked()
}

func (l logFile) text() string {
	all, _ := os.ReadFile(l.path)
	return string(all[l.from:])
}

func (l logFile) marked() logFile { return logFile{l.path, l.from + len(l.text())} }

// count returns the number of lines that have all the parts.
func (l logFile) count(parts ...string) (n int) {
	for line := range strings.Lines(l.text()) {
		has := true
		for _, part := range parts {
			has = has && strings.Contains(line, part)
		}
		if has {
			n++
		}
	}
	return n
}

func (l logFile) await(t *testing.T, parts ...string) {
	t.Helper()
	await(t, fmt.Sprintf("%q in %s", parts, l.path), func() bool { return l.count(parts...) > 0 })
}

// A process is a process group, since a daemon has a child.
type process struct {
	cmd  *exec.Cmd
	log  logFile
	kill func()
}

func start(t *testing.T, name string, env []string, program string, args ...string) *process {
	p := &process{cmd: exec.Command(filepath.Join(*binDir, program), args...), log: logNamed(t, name)}
	output, err := os.OpenFile(p.log.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(t, err)
	defer output.Close()
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), env...), output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, p.cmd.Start())
	p.kill = sync.OnceFunc(func() {
		p.signal(syscall.SIGKILL)
		_ = p.cmd.Wait()
	})
	t.Cleanup(p.kill)
	return p
}

func (p *process) signal(signal syscall.Signal) { _ = syscall.Kill(-p.cmd.Process.Pid, signal) }
