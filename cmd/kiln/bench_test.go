package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBenchUsageMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("run.log", nil, 0o600))
	for line, message := range map[string]string{
		"batch -c 0": "--count",
		"batch --registered-proof 8 --sector-size 2KiB": "is for 32GiB sectors",
		"batch -t winning --registered-proof 13":        "not a winning-post",
		"single --sectors 2":                            "is for a window-post",
		"single --c1 a --seed 2":                        "for simulated sectors",
		"single -t wpost --partition 1":                 "describes an input file",
		"single --sample-interval -1s":                  "negative",
		"single -a unix://absent --html a":              "daemon's log",
		"single -a unix://absent --vram-limit 16GiB":    "daemon's own configuration",
		"ablate -a unix://absent":                       "runs in this process",
		"ablate --partitions 1":                         "at least 2",
		"ablate --without luck":                         "is none of",
		"stress":                                        "at least one --saturate or --rate",
		"stress --saturate porep":                       "has no =",
		"stress --rate seal=1":                          "unknown proof type",
		"stress --rate winning=1 --duration 0s":         "must be positive",
		"kernels --sizes 9-4":                           "ascending range",
		"timeline":                                      "accepts 1 arg",
		"timeline run.log --html ./run.log":             "is the input",
		"gen-vanilla snap -t porep":                     "but --type says",
		"gen-vanilla porep --partition 1":               "is for a window-post",
	} {
		t.Run(line, func(t *testing.T) {
			require.Empty(t, execute(t, "bench %s", line).fails(exitUsage, message).stdout)
		})
	}
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0.5": 2 * time.Second, "4/s": 250 * time.Millisecond, "2/min": 30 * time.Second, "1/30s": 30 * time.Second, "3/1m30s": 30 * time.Second,
	} {
		got, err := parseRate(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "-1/-1s", "NaN", "Inf", "1/0s", "1e9", "1e-300", "1/week"} {
		_, err := parseRate(text)
		assert.Error(t, err, text)
	}
}

func TestGeneratedInputsPassTheCheckWithThePrintedFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, line := range []string{
		"porep --sector-size 2KiB --miner-id f01006 --sector-num 9",
		"snap-prove --registered-proof 0",
		"winning-post --sector-size 32GiB",
		"-t wpost --registered-proof 5 --partition 2 --sectors 1 --randomness 07" + strings.Repeat("0", 62),
	} {
		_, flags, found := strings.Cut(execute(t, "bench gen-vanilla %s", line).succeeds().stdout, "Use it with: ")
		require.True(t, found)
		execute(t, "check %s", flags).succeeds()
	}
}

func TestBenchWritesEveryOutputFromOneRun(t *testing.T) {
	keys, input := newKeyFolder(t), postInput(t, 1)
	t.Chdir(t.TempDir())
	table := execute(t, "bench single %s --backend cpu --params %s --json-file a.json --timeline a.log --html a.html --perfetto a.trace",
		input, keys.dir).succeeds().stdout
	assert.Contains(t, table, "one 2KiB window-post of 1 sector")
	assert.Contains(t, table, "key loaded from its file")
	assert.True(t, json.Valid(contents(t, "a.trace")))

	var live map[string]any
	require.NoError(t, json.Unmarshal(contents(t, "a.json"), &live))
	saved := execute(t, "bench timeline a.log --json --html b.html").succeeds().json()
	assert.Equal(t, live["pipeline"], saved["pipeline"])
	assert.Equal(t, contents(t, "a.html"), contents(t, "b.html"))
}

func TestBenchFailsEarlyAndKeepsOldFiles(t *testing.T) {
	const single = "bench single -t wpost --sector-size 2KiB --backend cpu"
	e := execute(t, "%s --html %s", single, filepath.Join(t.TempDir(), "absent", "run.html")).fails(exitFailed, "absent")
	assert.NotContains(t, e.stderr, "simulated")

	log := writeTemp(t, []byte("an earlier run"))
	execute(t, "%s --params %s --timeline %s", single, t.TempDir(), log).fails(exitFailed, ".params")
	assert.Equal(t, "an earlier run", string(contents(t, log)))

	execute(t, "bench timeline %s", log).fails(exitFailed, log, "no TIMELINE line")
	execute(t, "bench batch --c1 %s", log).fails(exitFailed, log)
}

func TestBenchKernelsTakesRangesAndChoices(t *testing.T) {
	report := execute(t, "bench kernels --backend cpu --kernels NTT --sizes 2-3,6 --repeats 1 --json").succeeds().json()
	var sizes []any
	for _, result := range report["results"].([]any) {
		sizes = append(sizes, result.(map[string]any)["log_size"])
	}
	assert.Equal(t, []any{2.0, 3.0, 6.0}, sizes)
}
