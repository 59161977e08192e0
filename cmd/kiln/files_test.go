package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

func setStdin(t *testing.T, data string) {
	file, err := os.Open(writeTemp(t, []byte(data)))
	require.NoError(t, err)
	old := os.Stdin
	os.Stdin = file
	t.Cleanup(func() {
		os.Stdin = old
		assert.NoError(t, file.Close())
	})
}

func TestADashIsStandardInputOrOutput(t *testing.T) {
	k := newKeyFolder(t)
	t.Chdir(t.TempDir())
	input := execute(t, "bench gen-vanilla wpost --sector-size 2KiB -o -").succeeds().stdout
	setStdin(t, input)
	proved := execute(t, "prove --vanilla - --params %s --backend cpu --out -", k.dir).succeeds()
	require.Len(t, proved.stdout, 192)
	assert.Contains(t, proved.stderr, "Wrote 192 bytes to standard output")
	setStdin(t, proved.stdout)
	execute(t, "verify --vanilla %s --params %s --proof -", writeTemp(t, []byte(input)), k.dir).succeeds()
	setStdin(t, "")
	execute(t, "check --c1 -").fails(exitFailed, "standard input", "is empty")
	execute(t, "verify --c1 - --proof -").fails(exitUsage, "only one")
	execute(t, "params derive -t porep --sector-size 2KiB --out -").fails(exitUsage, "--out")
	assert.NoFileExists(t, "-")
}

func TestASignalEndsTheWaitForAPipe(t *testing.T) {
	for _, line := range []string{"check --c1", "bench batch --vanilla", "bench timeline", "verify " + postInput(t, 1) + " --proof"} {
		pipe := filepath.Join(t.TempDir(), "pipe")
		require.NoError(t, syscall.Mkfifo(pipe, 0o600))
		ctx, interrupt := context.WithCancel(t.Context())
		ended := make(chan string, 1)
		go func() {
			var out bytes.Buffer
			run(ctx, append(strings.Fields(line), pipe), &out, &out)
			ended <- out.String()
		}()
		writer, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once the command has opened the pipe
		require.NoError(t, err)
		interrupt()
		select {
		case out := <-ended:
			assert.Contains(t, out, "kiln: interrupted", line)
		case <-time.After(10 * time.Second):
			t.Errorf("%s still waits", line)
		}
		require.NoError(t, writer.Close())
	}
}

func TestAWaitForInputIsNotSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stdin, writer := io.Pipe()
		time.AfterFunc(15*time.Second, func() { _ = writer.Close() })
		var stderr bytes.Buffer
		cmd := new(cobra.Command)
		cmd.SetContext(t.Context())
		cmd.SetIn(stdin)
		cmd.SetErr(&stderr)
		_, err := readInput(cmd, standardStream)
		require.NoError(t, err)
		assert.Equal(t, "Reading standard input (10 s)\n", stderr.String())
	})
}

func TestAPipeInTheKeyFolderIsRefused(t *testing.T) {
	const circuit = " -t wpost --sector-size 2KiB"
	input := postInput(t, 1)
	for name, lines := range map[string][]string{
		smallest.ParamsFile():       {"prove --backend cpu --out - " + input, "params check" + circuit},
		smallest.VerifyingKeyFile(): {"verify --proof " + writeTemp(t, make([]byte, 192)) + " " + input, "params fetch --gateway http://127.0.0.1:0/" + circuit},
		params.SRSFile:              {"params check"},
	} {
		dir := t.TempDir()
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
		for _, line := range lines {
			e := execute(t, "%s --params %s", line, dir).fails(exitFailed)
			assert.Contains(t, e.stdout+e.stderr, "not a regular file", line)
		}
	}
}

func sparseFile(t *testing.T, size int64) string {
	path := writeTemp(t, nil)
	require.NoError(t, os.Truncate(path, size))
	return path
}

func TestAHugeInputIsRefusedUnread(t *testing.T) {
	execute(t, "check --c1 %s", sparseFile(t, vanilla.MaxBytes+1)).fails(exitFailed, "larger than the limit of 2 GiB")
}

func TestAnInputBeyondTheAddressSpaceIsRefused(t *testing.T) {
	const variable = "KILN_TEST_INPUT"
	if path := os.Getenv(variable); path != "" {
		var pages uint64
		_, err := fmt.Sscan(string(contents(t, "/proc/self/statm")), &pages)
		require.NoError(t, err)
		limit := pages*uint64(os.Getpagesize()) + 512<<20
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}))
		execute(t, "check --c1 %s", path).fails(exitFailed, path, "ulimit -v")
		return
	}
	for _, path := range []string{sparseFile(t, vanilla.MaxBytes), "/dev/zero"} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+path)
		out, err := child.CombinedOutput()
		assert.NoError(t, err, "%.500s", out)
	}
}

func TestFileNamesAreEscaped(t *testing.T) {
	const name, escaped = "a\x1b[2J\nb\u009b\u202e\xff", `a\x1b[2J\nb\u009b\u202e\xff`
	dir := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.Mkdir(dir, 0o700))
	for _, line := range []string{
		"check --c1 DIR/absent", "check --json --vanilla DIR/../empty", "params check --params DIR", "bench timeline DIR/absent",
		"bench gen-vanilla wpost --sector-size 2KiB -o DIR/out", "doctor --config DIR/absent",
		"doctor --config= --backend cpu --listen 127.0.0.1:0 --params DIR",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "../empty"), nil, 0o600))
		args := strings.Fields(line)
		args[len(args)-1] = strings.Replace(args[len(args)-1], "DIR", dir, 1)
		var out bytes.Buffer
		run(t.Context(), args, &out, &out)
		assert.Contains(t, out.String(), escaped, line)
		assert.NotContains(t, out.String(), "\x1b", line)
		assert.NotContains(t, out.String(), "2J\n", line)
	}
}

func TestMistakenFilesAreToldPlainly(t *testing.T) {
	list, named := writeTemp(t, []byte("[]")), writeTemp(t, []byte(`{"Miner": "f01000"}`))
	execute(t, "aggregate verify --sectors %s --proof %[1]s", list).fails(exitFailed, "the file cannot be a JSON array")
	execute(t, "aggregate verify --sectors %s --proof %[1]s", named).fails(exitFailed, ": Miner cannot be a JSON string")
	execute(t, "prove %s --backend cpu --out - --params %s", postInput(t, 1), list).fails(exitFailed, "no key for", "name the folder")
}
