package config

import (
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

func load(t *testing.T, document string, overrides map[string]string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cuzk.toml")
	require.NoError(t, os.WriteFile(path, []byte(document), 0o600))
	return Load(path, overrides)
}

func mustLoad(t *testing.T, document string) *Config {
	t.Helper()
	c, err := load(t, document, nil)
	require.NoError(t, err)
	return c
}

const clean = `[daemon]
listen = "127.0.0.1:7000"
allow = ["10.1.0.0/16", "192.168.1.9"]
[memory]
total_budget = "32GiB"
eviction_min_idle = "2m"
[gpus]
devices = [0, 2]
gpu_workers_per_device = 3
[srs]
preload = ["porep-32g", "wpost-64g"]
allow_unpublished_keys = true
[logging]
level = "warn"
`

func TestReadsValues(t *testing.T) {
	want := Defaults()
	want.KeyDir = params.DaemonDir()
	want.Listen = endpoint.Address{Network: "tcp", Target: "127.0.0.1:7000"}
	want.Allow = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("192.168.1.9/32")}
	want.TotalBudget, want.EvictionMinIdle = 32<<30, 2*time.Minute
	want.Devices, want.WorkersPerDevice = []int{0, 2}, 3
	want.Preload = []fil.Circuit{{Kind: fil.PoRep, Size: fil.Size32GiB}, {Kind: fil.WindowPoSt, Size: fil.Size64GiB}}
	want.AllowUnpublished, want.LogLevel = true, slog.LevelWarn
	assert.Equal(t, want, mustLoad(t, clean))
}

func TestPoStDevicesLeaveACardForSealing(t *testing.T) {
	assert.Equal(t, []int{2}, mustLoad(t, "gpus = {devices = [0, 2], post_devices = [2]}").PoStDevices)
	for _, list := range []string{"[1]", "[0, 2]"} {
		_, err := load(t, "gpus = {devices = [0, 2], post_devices = "+list+"}", nil)
		assert.ErrorContains(t, err, "gpus.post_devices")
	}
}

func TestDefaultsAreClosed(t *testing.T) {
	c := mustLoad(t, "")
	assert.Equal(t, DefaultListen, c.Listen.String())
	assert.EqualValues(t, 0o600, c.SocketMode)
	assert.True(t, c.StatusListen.IsZero())
	assert.False(t, c.AllowUnpublished)
}

func TestOtherSpellingsGiveTheSameConfig(t *testing.T) {
	want := mustLoad(t, clean)
	for name, document := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":   "\ufeff" + clean,
		"indented":          strings.ReplaceAll(clean, "\n", " # why\n\n\t "),
		"single quotes":     strings.ReplaceAll(clean, `"`, "'"),
		"no last newline":   strings.TrimSpace(clean),
		"capitals":          strings.NewReplacer("[daemon]", "[Daemon]", "listen", "LISTEN").Replace(clean),
		"quoted dotted key": "'logging.level' = 'warn'\n" + strings.Replace(clean, `level = "warn"`, "", 1),
		"empty section":     clean + "[scheduler]\n",
		"dotted and inline": "logging.level = 'warn'\ngpus = {devices = [0, 2], gpu_workers_per_device = 3}\n" +
			strings.NewReplacer("[gpus]\ndevices = [0, 2]\ngpu_workers_per_device = 3\n", "", "[logging]\nlevel = \"warn\"\n", "").Replace(clean),
	} {
		assert.Equal(t, want, mustLoad(t, document), name)
	}
	for usual, others := range map[string][]string{
		`"32GiB"`:          {`"32 gib"`, `" 32 GIB "`, `34359738368`, `34_359_738_368`, `"34359738368"`, `"32768MiB"`, `"32.0GiB"`},
		`"2m"`:             {`"120s"`, `"120"`, `120`, `120.0`, `"2 min"`, `"2 Minutes"`, `"1m60s"`},
		`[0, 2]`:           {`"0, 2"`, `["0", "2"]`, "[\n0,\n2,\n]", `[0, 2, 0]`},
		`= 3`:              {`= "3"`},
		`true`:             {`"True"`},
		`"warn"`:           {`"WARN"`, `"warning"`, `"cuzk_core=debug,warn"`},
		`"porep-32g"`:      {`"PoRep-32GiB"`},
		`"10.1.0.0/16"`:    {`"10.1.2.3/16"`},
		`"127.0.0.1:7000"`: {`"http://127.0.0.1:7000"`},
	} {
		for _, other := range others {
			require.Contains(t, clean, usual)
			assert.Equal(t, want, mustLoad(t, strings.Replace(clean, usual, other, 1)), other)
		}
	}
}

func TestEachIgnoredKeyWarnsOnce(t *testing.T) {
	c := mustLoad(t, `
memory = {pinned_budget = "50GiB", working_memory_budget = "80GiB", safety_margin = "5GiB"}
gpus = {gpu_threads = 32, devices = []}
scheduler = {max_batch_size = 1, max_batch_wait_ms = 10000, sort_by_type = true}
synthesis = {partition_workers = 7, threads = 0}
daemon.status_listen = ""
[pipeline]
enabled = false
synthesis_lookahead = 1
synthesis_concurrency = 1
slot_size = 0
max_parallel_synthesis = 18
max_gpu_queue_depth = 0
`)
	require.Len(t, c.Warnings, 11)
	for key := range ignored {
		assert.Contains(t, strings.Join(c.Warnings, "\n"), key+" has no meaning")
	}
	assert.Contains(t, c.Warnings[len(c.Warnings)-1], "line 11: pipeline.slot_size")
	assert.Equal(t, 18, c.SynthesisWorkers)
}

func TestMistakesNameTheirLine(t *testing.T) {
	for document, want := range map[string]string{
		"[memory]\n\ntotal_budget = '12 parsecs'":      "line 3: memory.total_budget",
		"[memory]\ntotal_budget = '32G'":               "line 2: memory.total_budget",
		"[memory]\ntotal_budget = 256":                 "without a unit counts bytes",
		"[memory]\ntotal_budget = '100MiB'":            "minimum of 256 MiB",
		"[memory]\ntotal_budget = -1":                  "line 2",
		"[memory]\r\n\r\ntotal_budget = 32GiB\r\n":     "line 3",
		"[memory]\ntotal_budget = “32GiB”":             "straight quotes",
		"[memory]\neviction_min_idle = '5 fortnights'": "line 2: memory.eviction_min_idle: \"5 fortnights\" is not a time",
		"\ufeff[memory]\ntotal_budgett = 'auto'":       "line 2: memory.total_budgett: unknown key; did you mean total_budget under [memory]?",
		"listen = 'a:1'":                               "line 1: listen: unknown key; did you mean listen under [daemon]?",
		"[daemon]\nlisten = 'a:1'\nListen = 'a:2'":     "line 3: daemon.Listen: it is also set on line 2",
		"gpus = {devices = 0, Devices = 1}":            "line 1: gpus.Devices: it is also set",
		"\ngpus = {devices = -1}":                      "line 2: gpus.devices",
		"\ngpus = {device = 1}":                        "did you mean devices under [gpus]?",
		"\ndaemon = 'a:1'":                             `line 2: daemon: write a section's name`,
		"\n[gpu]":                                      "line 2: gpu: unknown section",
		"[daemon]\n[daemon.more]\nx = 1":               "line 2: daemon.more: unknown section",
		"[[daemon]]\nlisten = 'a:1'":                   `line 1: daemon: write a section's name in single brackets`,
		"[daemon]\n\"a\\nb\" = 1":                      `line 2: "daemon.a\nb"`,
		"[daemon]\nlisten = 'a:1'\nlisten = 'a:2'":     "line 3",
		"[daemon]\nlisten = 9820":                      "line 2: daemon.listen: \"9820\" is not an address",
		"[daemon]\nsocket_mode = 660":                  "octal permissions in quotes",
		"[daemon]\nallow = ['curio.example']":          "not an IP address",
		"[gpus]\ndevices = [-1]":                       "line 2: gpus.devices",
		"[srs]\npreload = ['porep-33g']":               "unknown circuit",
		"[srs]\nparam_cache = '~/params'":              "write the whole path",
		"[logging]\nlevel = 'loud'":                    "line 2: logging.level",
		"[tls]\ncert = 'a.pem'":                        "needs all of",
		"tls = {cert='a', key='b', client_ca='c'}":     "is a unix socket",
		strings.Repeat("[[a]]\n", maxKeys+1):           "more than 256 keys",
		"\xff\xfe[\x00":                                "UTF-16",
		strings.Repeat("#", maxFileBytes+1):            "larger than",
		"a = " + strings.Repeat("[", maxFileBytes-4):   "line 1",
	} {
		_, err := load(t, document, nil)
		assert.ErrorContains(t, err, want, "%.60q", document)
	}
}

func TestEveryBadLineIsListed(t *testing.T) {
	_, err := load(t, "[gpus]\ndevise = 1\nvram_limit = 'lots'\n", nil)
	assert.Regexp(t, `(?s)line 2: gpus.devise.*line 3: gpus.vram_limit`, err.Error())
}

func TestOverrides(t *testing.T) {
	c, err := load(t, clean, map[string]string{"gpus.devices": "1", "srs.preload": ""})
	require.NoError(t, err)
	assert.Equal(t, []int{1}, c.Devices)
	assert.Empty(t, c.Preload)
	assert.Equal(t, 3, c.WorkersPerDevice)

	_, err = Load("", map[string]string{"logging.level": "loud"})
	assert.ErrorContains(t, err, `logging.level: "loud"`)
	_, err = Load(filepath.Join(t.TempDir(), "absent.toml"), nil)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestKeyFolder(t *testing.T) {
	t.Setenv("FIL_PROOFS_PARAMETER_CACHE", "")
	assert.Equal(t, params.DaemonDir(), mustLoad(t, "").KeyDir)
	t.Setenv("FIL_PROOFS_PARAMETER_CACHE", "/from/env")
	assert.Equal(t, "/from/env", mustLoad(t, "").KeyDir)
	assert.Equal(t, "/from/file", mustLoad(t, "srs.param_cache = '/from/file'").KeyDir)
}

func TestShippedConfigsAreValid(t *testing.T) {
	example, err := Load("../../../deploy/kiln.toml", nil)
	require.NoError(t, err)
	assert.Empty(t, example.Warnings)

	compose, err := os.ReadFile("../../../deploy/compose.yaml")
	require.NoError(t, err)
	for _, mounted := range []string{DefaultFile, example.KeyDir, filepath.Dir(example.Listen.Target)} {
		assert.Regexp(t, "target: "+mounted+`\s`, string(compose))
	}

	manifest, err := os.ReadFile("../../../deploy/kubernetes.yaml")
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(manifest), "kiln.toml: |")
	document, _, _ := strings.Cut(rest, "\n---")
	assert.NotEmpty(t, mustLoad(t, document).Allow)
}

func TestMemoryPlan(t *testing.T) {
	const gib = 1 << 30
	plan := func(document string, limit int64) (MemoryPlan, []string, error) {
		c := mustLoad(t, document)
		p, err := c.PlanMemory(memlimit.Limit{Bytes: limit})
		return p, c.Warnings, err
	}
	for limit := int64(gib / 2); limit < 2048*gib; limit += limit / 3 {
		p, _, err := plan("", limit)
		require.NoError(t, err)
		assert.Less(t, p.Total, limit)
		assert.Equal(t, p.Total, p.Requests+p.Runtime+p.Engine)
		assert.Greater(t, p.Engine, p.Total/2)
		assert.LessOrEqual(t, p.Message, p.QueuedSealing)
	}

	p, _, _ := plan("", 128*gib)
	assert.Equal(t, []int64{123 * gib, gib, gib, largestC1, 512}, []int64{p.Total, p.QueuedSealing, p.Queued, p.Message, int64(p.Waiting)})
	p, _, _ = plan("", 16*gib)
	assert.Greater(t, p.Message, int64(700e6), "a non-interactive C1")
	p, _, _ = plan("", 8*gib)
	assert.Greater(t, p.Engine, int64(5*gib), "a WindowPoSt's witness and the upload ring")
	p, _, _ = plan("", 4*gib)
	assert.Greater(t, p.Queued, int64(2349*24_960), "a full partition")
	assert.Greater(t, p.Waiting, 64)
	p, _, _ = plan("memory.safety_margin = 0", 128*gib)
	assert.EqualValues(t, 128*gib, p.Total)

	p, warnings, _ := plan("memory.total_budget = '400GiB'", 64*gib)
	assert.EqualValues(t, 59*gib, p.Total)
	assert.Len(t, warnings, 1)

	_, _, err := plan("memory.safety_margin = '5GiB'", 4*gib)
	assert.ErrorContains(t, err, "lower the margin")
	p, warnings, err = plan("limits.max_queued_bytes = '8GiB'", 16*gib)
	require.NoError(t, err)
	assert.Greater(t, p.Engine, int64(2*gib))
	assert.Contains(t, warnings[0], "may be at most")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte("a.b.c = {d = [1, {e = 2}]}\n[[f.g.h]]\n'' = 1979-05-27"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := readEntries("file", data)
		_ = Defaults().apply(entries)
		for _, e := range entries {
			require.Positive(t, e.line, e.path)
		}
	})
}
