package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/sys/version"
)

// TestMain is main in the process that a daemon starts as its prover.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == proverCommand {
		main()
	}
	m.Run()
}

func TestDaemonServesBenchAndStopsCleanly(t *testing.T) {
	keys, dir := newKeyFolder(t), t.TempDir()
	addr := "unix://" + filepath.Join(dir, "k")
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "n")})
	require.NoError(t, err)
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", systemd.LocalAddr().String())
	t.Setenv("RUST_LOG", "error")
	file := writeTemp(t, []byte("daemon.listen = '127.0.0.1:0'\ngpus.gpu_threads = 32\nlogging.format = 'json'"))

	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	var stdout, stderr bytes.Buffer
	status := make(chan int, 1)
	go func() {
		args := []string{"daemon", "-c", file, "-l", addr, "--log-level", "warn", "--backend", "cpu", "--params", keys.dir, "--allow-unpublished-keys"}
		status <- run(ctx, args, &stdout, &stderr)
	}()
	require.NoError(t, systemd.SetDeadline(time.Now().Add(time.Minute)))
	var states []string
	for !slices.Contains(states, "READY=1") {
		message := make([]byte, 64)
		n, err := systemd.Read(message)
		require.NoError(t, err)
		states = append(states, string(message[:n]))
	}
	assert.Contains(t, states[0], "FDSTORE=1")

	report := execute(t, "bench single -a %s -t wpost --sector-size 2KiB --params %s --json", addr, keys.dir).succeeds().json()
	assert.Equal(t, "bench", report["verified_by"])
	assert.Regexp(t, `(?s)1 proofs completed.*wpost-2k +(HOT|WARM)`, execute(t, "status -a %s", addr).succeeds().stdout)
	assert.Contains(t, execute(t, "status -a %s --json", addr).succeeds().stdout, `"circuit_id": "wpost-2k"`)
	assert.Contains(t, execute(t, "bench metrics -a %s", addr).succeeds().stdout, "\ncuzk_proofs_completed_total 1\n")
	assert.Contains(t, execute(t, "bench preload -a %s -c wpost-2k", addr).succeeds().stdout, "already loaded")
	execute(t, "bench preload -a %s -c porep-32g", addr).fails(exitFailed, "no key for 32GiB porep")

	client := writeTemp(t, fmt.Appendf(nil, "daemon.listen = %q", addr))
	assert.Contains(t, execute(t, "status -c %s", client).succeeds().stdout, "kiln "+version.String()+", ready; up ")
	assert.Regexp(t, `(?s)prover: process \d+; restarts: 0\n.*client.*\[\d+\] +\d+s +0 +0`, execute(t, "status -c %s", client).succeeds().stdout)
	execute(t, "status -c %s", writeTemp(t, fmt.Appendf(nil, "gpus.device = 1\nDaemon.Listen = %q", addr))).succeeds()
	execute(t, "status -c %s", writeTemp(t, fmt.Appendf(nil, "daemon.lisen = %q", addr))).fails(exitFailed, "did you mean listen", "--addr")
	assert.Contains(t, execute(t, "evict wpost-2k -c %s", client).succeeds().stdout, "wpost-2k evicted")
	assert.Contains(t, execute(t, "evict wpost-2k -a %s --json", addr).succeeds().stdout, `"was_loaded": false`)
	assert.NotContains(t, execute(t, "status -a %s", addr).succeeds().stdout, "wpost-2k")

	require.NoError(t, os.WriteFile(file, []byte("logging.format = 'json'\ngpus.device = 1"), 0o600))
	execute(t, "reload -c %s", client).fails(exitFailed, "the old binary and settings go on", "line 2", "devices")
	require.NoError(t, os.WriteFile(file, []byte("logging.format = 'json'"), 0o600))
	assert.Contains(t, execute(t, "reload -c %s", client).succeeds().stdout, "is ready, with "+file)

	terminate()
	require.Equal(t, exitDone, <-status)
	assert.Empty(t, stdout.String())
	assert.Equal(t, 1, strings.Count(stderr.String(), `line 2: gpus.gpu_threads has no meaning`))
	assert.Contains(t, stderr.String(), `"level":"WARN"`)
	assert.NotContains(t, stderr.String(), `"level":"INFO"`)
	execute(t, "status -a %s", addr).fails(exitFailed, addr, "unavailable")
}

func TestDaemonMistakes(t *testing.T) {
	addr := "unix://" + filepath.Join(t.TempDir(), "k")
	execute(t, "daemon -l %s -c %s", addr, writeTemp(t, []byte("\n[gpus]\ndevice = 1"))).fails(exitFailed, "line 3", "devices")
	execute(t, "daemon -l %s -c %s/absent.toml", addr, t.TempDir()).fails(exitFailed, "absent.toml")
	execute(t, "daemon -l %s --config= --vram-limit 16", addr).fails(exitUsage, "--vram-limit")
	execute(t, "evict -a %s", addr).fails(exitUsage, "1 arg")
	execute(t, "evict porep -a %s", addr).fails(exitUsage, "porep-32g")
	execute(t, "status -a nowhere").fails(exitUsage, "--addr")
	execute(t, "status -a %s --tls-cert a.pem", addr).fails(exitUsage, "--tls-key")
	execute(t, "bench preload -a %s", addr).fails(exitUsage, "--circuit-id")
}

func TestDoctorsExitStatus(t *testing.T) {
	const command = "doctor --config= --listen 127.0.0.1:0 --backend cpu --params %s %s"
	keys := newKeyFolder(t)
	assert.NotEmpty(t, execute(t, command, keys.dir, "--allow-unpublished-keys --json").succeeds().json()["findings"])
	refused := execute(t, command, keys.dir, "").fails(exitFailed, "problems found: 1")
	assert.Regexp(t, `problem +wpost-2k: .*refuses it\n +-> .*--allow-unpublished-keys`, refused.stdout)
}
