package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

// An execution is a finished command.
type execution struct {
	t              *testing.T
	status         int
	stdout, stderr string
}

// execute runs a command line, given as a format whose result is split at spaces.
func execute(t *testing.T, format string, args ...any) execution {
	var stdout, stderr bytes.Buffer
	status := run(t.Context(), strings.Fields(fmt.Sprintf(format, args...)), &stdout, &stderr)
	return execution{t, status, stdout.String(), stderr.String()}
}

func (e execution) succeeds() execution {
	e.t.Helper()
	require.Equal(e.t, exitDone, e.status, e.stderr)
	return e
}

// fails checks the status, and that the final message has each of the texts.
func (e execution) fails(status int, texts ...string) execution {
	e.t.Helper()
	require.Equal(e.t, status, e.status, e.stderr)
	_, message, found := strings.Cut(e.stderr, "kiln: ")
	require.True(e.t, found, e.stderr)
	for _, text := range texts {
		require.Contains(e.t, message, text)
	}
	return e
}

func (e execution) json() (result map[string]any) {
	e.t.Helper()
	require.NoError(e.t, json.Unmarshal([]byte(e.stdout), &result), e.stdout)
	require.EqualValues(e.t, 1, result["version"])
	return result
}

func writeTemp(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// postInput returns the flags for a WindowPoSt that the reference made.
func postInput(t *testing.T, sectors int) string {
	c := conformance.CaseNamed(t, fmt.Sprint("window-post-2KiB-v1_1-", sectors))
	return fmt.Sprintf("--vanilla %s --randomness %x", writeTemp(t, c.File(t)), c.Randomness)
}

// A keyFolder holds the development key of the smallest circuit.
type keyFolder struct{ dir, proving, verifying string }

var (
	smallest    = fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	smallestKey struct {
		sync.Once
		proving, verifying []byte
	}
)

func keysIn(dir string) keyFolder {
	return keyFolder{dir, filepath.Join(dir, smallest.ParamsFile()), filepath.Join(dir, smallest.VerifyingKeyFile())}
}

// newKeyFolder returns a copy of what `kiln setup` wrote, which runs only once.
func newKeyFolder(t *testing.T) keyFolder {
	smallestKey.Do(func() {
		made := keysIn(filepath.Join(t.TempDir(), "new", "folder"))
		e := execute(t, "setup -t wpost --sector-size 2048 --backend cpu --params %s --json", made.dir).succeeds()
		require.Contains(t, e.stderr, "INSECURE")
		smallestKey.proving, smallestKey.verifying = contents(t, made.proving), contents(t, made.verifying)
		require.Subset(t, e.json(), map[string]any{"insecure_key": true, "proving_key": made.proving, "bytes": float64(len(smallestKey.proving))})
	})
	k := keysIn(t.TempDir())
	require.NoError(t, os.WriteFile(k.proving, smallestKey.proving, 0o600))
	require.NoError(t, os.WriteFile(k.verifying, smallestKey.verifying, 0o600))
	return k
}

func contents(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func flipBit(t *testing.T, path string, at int) {
	data := contents(t, path)
	data[at] ^= 4
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestWrongUsageGivesStatus2(t *testing.T) {
	for line, message := range map[string]string{
		"":                                      "a command is needed",
		"prov":                                  `unknown command "prov"`,
		"params":                                "a command is needed",
		"params chek":                           `unknown command "chek"`,
		"check --c1 a b":                        `"b" follows no flag`,
		"plan --vram 23":                        "as in 23GiB",
		"check --colour":                        "unknown flag",
		"check":                                 "an input is needed",
		"check --c1 a --vanilla b":              "none of the others",
		"check --c1 a -t snap":                  "--c1 is for a porep",
		"check --c1 a --sector-num -1":          "--sector-num",
		"check --c1 a --miner-id f1abc":         "--miner-id",
		"check --vanilla a --randomness 12":     "--randomness",
		"check --vanilla a --comm-d-new xyz":    "--comm-d-new",
		"circuit --type porep":                  `"sector-size" not set`,
		"circuit -t seal --sector-size 2KiB":    "--type",
		"circuit -t porep --sector-size 4KiB":   "--sector-size",
		"setup -t porep --sector-size 2KiB":     `"params" not set`,
		"prove --c1 a":                          `"out" not set`,
		"prove --c1 main.go --out ./main.go":    "the file of --c1",
		"prove --c1 a -o b --backend opencl":    "use auto, cuda or cpu",
		"prove --c1 a -o b --vram-limit 16G":    "--vram-limit",
		"prove --c1 a -o b --devices GPU-8f6b":  "write numbers such as 0,2",
		"daemon --kernel-set fast":              "use auto, consumer, tensor or words",
		"prove -o b --backend cpu --devices 0":  "--backend is cpu",
		"verify --c1 a":                         `"proof" not set`,
		"params check --log-level loud --prove": "--log-level",
	} {
		t.Run(line, func(t *testing.T) {
			require.Empty(t, execute(t, "%s", line).fails(exitUsage, message, "--help").stdout)
		})
	}
}

func TestHelpAndVersionGoToStandardOutput(t *testing.T) {
	require.Contains(t, execute(t, "--help").succeeds().stdout, "prove")
	require.Contains(t, execute(t, "help params check").succeeds().stdout, "--allow-unpublished")
	require.Regexp(t, "CPU only|CUDA", execute(t, "--version").succeeds().stdout)
}

func TestCircuitPrintsTheReferencesFigures(t *testing.T) {
	compared := 0
	for _, c := range conformance.Circuits(t) {
		if c.Name() != "winning-post-2KiB" {
			continue
		}
		want := fmt.Sprintf(`{"version": 1, "type": "winning-post", "sector_size": "2KiB", "constraints": %d, "inputs": %d,
			"aux": %d, "a_aux_density": %d, "b_aux_density": %d, "digest": %q}`,
			c.Constraints, c.Inputs, c.Aux, c.AAuxDensity, c.BAuxDensity, c.Digest)
		require.JSONEq(t, want, execute(t, "circuit --type WinningPoSt --sector-size 2kib --json").succeeds().stdout)
		require.Contains(t, execute(t, "circuit --type winning --sector-size 2KiB").succeeds().stdout, c.Digest)
		compared++
	}
	require.Equal(t, 1, compared)
}

func TestSetupReplacesNothing(t *testing.T) {
	for _, remove := range []func(keyFolder) string{
		func(k keyFolder) string { return k.proving },
		func(k keyFolder) string { return k.verifying },
	} {
		k := newKeyFolder(t)
		require.NoError(t, os.Remove(remove(k)))
		execute(t, "setup -t wpost --sector-size 2KiB --params %s", k.dir).fails(exitFailed, "already exists", k.dir)
		require.NoFileExists(t, remove(k))
	}
}

func TestSetupReplacesNoDerivedKey(t *testing.T) {
	k := newKeyFolder(t)
	require.NoError(t, os.Remove(k.verifying))
	require.NoError(t, os.Rename(k.proving, strings.TrimSuffix(k.proving, ".params")+".derived"))
	execute(t, "setup -t wpost --sector-size 2KiB --derived --params %s", k.dir).fails(exitFailed, ".derived already exists")
	require.NoFileExists(t, k.proving)
}

func TestSetupKeepsOutOfTheProductionFolderUnlessAsked(t *testing.T) {
	k := newKeyFolder(t)
	t.Setenv("FIL_PROOFS_PARAMETER_CACHE", k.dir)
	const line = "setup -t wpost --sector-size 2KiB --params %s/. %s"
	execute(t, line, k.dir, "").fails(exitFailed, "production", "--allow-production-dir")
	execute(t, line, k.dir, "--allow-production-dir").fails(exitFailed, "already exists")
}

func TestAnInterruptedSetupLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var stderr bytes.Buffer
	dir := t.TempDir()
	status := run(ctx, []string{"setup", "-t", "wpost", "--sector-size", "2KiB", "--backend", "cpu", "--params", dir}, &stderr, &stderr)
	require.Equal(t, exitFailed, status)
	require.Contains(t, stderr.String(), "kiln: interrupted")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}
