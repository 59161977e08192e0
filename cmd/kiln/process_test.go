package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const argsVariable = "KILN_TEST_ARGS"

// TestAsTheCommand is main in the process that spawn starts.
func TestAsTheCommand(t *testing.T) {
	args := os.Getenv(argsVariable)
	if args == "" {
		t.Skip("other tests start it")
	}
	os.Args = strings.Fields("kiln " + args)
	main()
}

// spawn is execute in a process of its own, which is killed after two minutes.
func spawn(t *testing.T, stderr *os.File, format string, args ...any) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestAsTheCommand$")
	cmd.Env, cmd.Stderr = append(os.Environ(), argsVariable+"="+fmt.Sprintf(format, args...)), stderr
	require.NoError(t, cmd.Start())
	return cmd
}

// withBadStderr runs a test with a pipe whose reader has gone, and with one that is full.
func withBadStderr(t *testing.T, test func(t *testing.T, stderr *os.File)) {
	for _, state := range []string{"closed", "full"} {
		t.Run(state, func(t *testing.T) {
			reader, writer, err := os.Pipe()
			require.NoError(t, err)
			defer reader.Close()
			defer writer.Close()
			if state == "closed" {
				require.NoError(t, reader.Close())
			} else {
				require.NoError(t, writer.SetDeadline(time.Now().Add(200*time.Millisecond)))
				_, err = writer.Write(make([]byte, 2<<20))
				require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			}
			test(t, writer)
		})
	}
}

func TestTheDaemonOutlivesItsLogAndSIGHUP(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GRPC_GO_LOG_SEVERITY_LEVEL", "info") // so that grpc-go writes too
	withBadStderr(t, func(t *testing.T, stderr *os.File) {
		socket := filepath.Join(dir, "k")
		daemon := spawn(t, stderr, "daemon --config= --backend cpu --params %s -l unix://%s", dir, socket)
		require.Eventually(t, func() bool {
			conn, err := net.Dial("unix", socket)
			return err == nil && conn.Close() == nil
		}, time.Minute, 10*time.Millisecond)
		require.NoError(t, daemon.Process.Signal(syscall.SIGHUP))
		execute(t, "bench single -a unix://%s -t wpost --sector-size 2KiB", socket).fails(exitFailed, "no key for")
		require.NoError(t, daemon.Process.Signal(syscall.SIGTERM))
		require.NoError(t, daemon.Wait())

		unhealthy := spawn(t, stderr, "daemon --config= --backend cpu --params %s -l unix://%s --preload wpost-2k", dir, socket)
		assert.EqualError(t, unhealthy.Wait(), "exit status 1")
	})
}

func TestProveNeedsNoReaderOfItsProgress(t *testing.T) {
	keys := newKeyFolder(t)
	withBadStderr(t, func(t *testing.T, stderr *os.File) {
		out := filepath.Join(t.TempDir(), "proof")
		require.NoError(t, spawn(t, stderr, "prove %s --params %s --out %s --backend cpu", postInput(t, 1), keys.dir, out).Wait())
		assert.Len(t, contents(t, out), 192)
	})
}

func TestNoCommandWaitsForAReaderOfItsNotes(t *testing.T) {
	prove := fmt.Sprintf("prove %s --params %s --backend cpu", postInput(t, 1), newKeyFolder(t).dir)
	for name, line := range map[string]string{
		"a result that gives way to the proof": prove + " --out -",
		"kernels":                              "bench kernels --backend cpu --kernels ntt --sizes 4",
		"synth-only":                           "bench synth-only -t wpost --sector-size 2KiB",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withBadStderr(t, func(t *testing.T, stderr *os.File) { require.NoError(t, spawn(t, stderr, "%s", line).Wait()) })
		})
	}
}

func TestAWarningOfTheKeyFolderWaitsForNoReader(t *testing.T) {
	withBadStderr(t, func(t *testing.T, stderr *os.File) {
		cmd := new(cobra.Command)
		cmd.SetErr(stderr)
		assert.NotEmpty(t, usualKeys(cmd, writeTemp(t, []byte("not TOML"))).dir)
	})
}

func TestAJSONLogEndsInJSON(t *testing.T) {
	dir, file := t.TempDir(), writeTemp(t, []byte("logging.format = 'json'"))
	e := execute(t, "daemon -c %s --backend cpu --params %s -l unix://%s/k --preload wpost-2k", file, dir, dir)
	assert.Equal(t, exitFailed, e.status)
	assert.Regexp(t, `"exiting".*no key for`, e.stderr)
	for line := range strings.Lines(e.stderr) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestGRPCsLinesAreInTheJSONLog(t *testing.T) {
	t.Setenv("GRPC_GO_LOG_SEVERITY_LEVEL", "info")
	dir, file := t.TempDir(), writeTemp(t, []byte("logging.format = 'json'"))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	require.Error(t, spawn(t, log, "daemon -c %s --backend cpu --params %s -l unix://%s/k --preload wpost-2k", file, dir, dir).Wait())
	text := string(contents(t, log.Name()))
	assert.Regexp(t, `"level":"INFO","msg":"grpc-go","text":".*Server created"`, text)
	for line := range strings.Lines(text) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestTheUnitStartsOnAStockHostAndAlwaysRestarts(t *testing.T) {
	unit := string(contents(t, "../../deploy/kiln.service"))
	assert.Regexp(t, `(?m)^Restart=always$`, unit)
	assert.Regexp(t, `(?m)^ExecStartPre=-\+\S+/nvidia-modprobe -u`, unit, "the sandbox cannot load nvidia-uvm")
	for _, line := range []string{"OOMPolicy=continue", "FileDescriptorStoreMax=", "WatchdogSec=", "ExecReload=", "Environment=CUDA_CACHE_PATH=/var/cache/kiln/"} {
		assert.Contains(t, unit, "\n"+line)
	}
	assert.NotRegexp(t, `(?m)^(User=|ExecStart=.*--config)`, unit, "neither need exist")
}
