package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

var update = flag.Bool("update", false, "rewrite the manual's table of settings")

const tableHead = "| Key | Flag | Default | Meaning |\n|---|---|---|---|\n"

func table() string {
	text := tableHead
	for _, s := range new(Config).Settings() {
		flag, usual, meaning := "", s.shown, s.Meaning
		if s.Flag != "" {
			flag = "`--" + s.Flag + "` "
		}
		if s.Scope != Daemon {
			flag += "\\* "
		}
		if usual == "" && s.Default != "" {
			usual = "`" + s.Default + "`"
		}
		if s.Choices != nil {
			var words []string
			for _, word := range s.Choices {
				words = append(words, "`"+word+"`")
			}
			meaning = alternatives(words) + ": " + meaning
		}
		text += fmt.Sprintf("| `%s` | %s| %s | %s |\n", s.Key, flag, usual, meaning)
	}
	return text
}

func TestTheManualIsCurrent(t *testing.T) {
	const path = "../../../docs/daemon.md"
	manual, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, found := strings.Cut(string(manual), strings.TrimSuffix(tableHead, "\n"))
	require.True(t, found)
	_, after, _ := strings.Cut(rest, "\n\n")
	want := before + table() + "\n" + after
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	} else {
		assert.Equal(t, want, string(manual), "edit config.go, and run `go test ./internal/cuzk/config -update`")
	}

	manual, err = os.ReadFile("../../../docs/nodes.md")
	require.NoError(t, err)
	for key := range ignored {
		assert.Contains(t, string(manual), "`"+key+"`")
	}
}

func withFlags(t *testing.T, args ...string) *Config {
	c, flags := Defaults(), pflag.NewFlagSet("", pflag.ContinueOnError)
	c.KeyDir = mustLoad(t, "").KeyDir
	c.AddFlags(flags, Daemon)
	require.NoError(t, flags.Parse(args))
	return c
}

func TestEveryDocumentedValueLoads(t *testing.T) {
	for _, s := range new(Config).Settings() {
		if s.Default != "" {
			assert.Equal(t, mustLoad(t, ""), mustLoad(t, fmt.Sprintf("%s = %q", s.Key, s.Default)), s.Key)
		}
		var others []*Config
		for _, word := range s.Choices {
			c := mustLoad(t, fmt.Sprintf("%s = %q", s.Key, word))
			assert.NotContains(t, others, c, "%s = %s has no effect of its own", s.Key, word)
			if others = append(others, c); s.Flag != "" {
				assert.Equal(t, c, withFlags(t, "--"+s.Flag, word))
			}
		}
	}
	for _, set := range []string{"tensor", "words"} {
		assert.Equal(t, set, mustLoad(t, "gpus.kernel_set = '"+set+"'").Prover(nil).Engine.Kernels)
	}
}

func TestEveryFieldHasASetting(t *testing.T) {
	fields := reflect.TypeFor[Config]().NumField() - len([]string{"TLS", "Warnings"}) + reflect.TypeFor[TLS]().NumField()
	assert.Len(t, new(Config).Settings(), fields)
}

func TestTheEnginesSettingsReachIt(t *testing.T) {
	c, err := Load("testdata/stored/every-key.toml", map[string]string{"gpus.backend": "cpu"})
	require.NoError(t, err)
	log := slog.New(slog.DiscardHandler)
	assert.Equal(t, filecoin.Config{KeyDir: "/srv/keys", AllowUnpublishedKeys: true, Engine: engine.Config{
		Logger: log, Backend: engine.CPU, Devices: []int{0, 2, 3}, UrgentDevices: []int{3}, VRAMLimit: 23 << 30, Kernels: "consumer",
		MemoryBudget: 96 << 30, KeyCache: 20 << 30, PlainKeys: true, KeyIdleTime: 2 * time.Minute,
		WorkersPerDevice: 3, SynthesisWorkers: 5, SynthesisThreads: 12, QueueDepth: 9,
	}}, c.Prover(log))
	assert.Positive(t, mustLoad(t, "memory.eviction_min_idle = 0").Prover(nil).Engine.KeyIdleTime, "the engine would take zero for five minutes")
}

func TestSpellingsOfTheKeyCache(t *testing.T) {
	for want, spellings := range map[int64][]string{
		0:                 {`"auto"`, `"AUTO"`},
		engine.NoKeyCache: {`"none"`, `0`, `"0"`, `"0GiB"`, `0.0`},
		2 << 30:           {`"2GiB"`},
	} {
		for _, text := range spellings {
			assert.Equal(t, want, mustLoad(t, "memory.key_cache = "+text).Prover(nil).Engine.KeyCache, text)
			assert.Equal(t, want, withFlags(t, "--key-cache", strings.Trim(text, `"`)).KeyCache, text)
		}
	}
	assert.Zero(t, mustLoad(t, "").KeyCache)
	_, err := load(t, "memory.key_cache = -1", nil)
	assert.Error(t, err)
}

func TestListsOfCards(t *testing.T) {
	for want, spellings := range map[*[]int][][]string{
		new([]int): {{"--devices", "all"}, {"--devices", "ALL"}, {"--devices="}},
		{1, 2}:     {{"--devices", "1,2"}, {"--devices", "1, 2"}, {"--devices", "1,2,1"}, {"--devices", "1", "--devices", "2"}},
	} {
		for _, args := range spellings {
			assert.Equal(t, *want, withFlags(t, args...).Devices, args)
		}
	}
	_, err := load(t, "gpus.devices = ['GPU-8f6b1c2d-0a1b-4c3d-9e8f-7a6b5c4d3e2f']", nil)
	assert.ErrorContains(t, err, "CUDA_VISIBLE_DEVICES")
}

// Each file's JSON is what the first release made of it, with the number of its warnings,
// and the default kernel set by its name.
func TestStoredFilesKeepTheirMeaning(t *testing.T) {
	files, err := filepath.Glob("testdata/stored/*.toml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		c, err := Load(file, nil)
		require.NoError(t, err)
		now, err := json.Marshal(struct {
			*Config
			Warnings int
		}{c, len(c.Warnings)})
		require.NoError(t, err)
		then, err := os.ReadFile(strings.TrimSuffix(file, ".toml") + ".json")
		require.NoError(t, err)
		var got, want map[string]any
		require.NoError(t, json.Unmarshal(now, &got))
		require.NoError(t, json.Unmarshal(then, &want))
		assert.Subset(t, got, want, file)
	}
}
