package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/params"
)

func TestNoOutputReplacesAFileInUse(t *testing.T) {
	t.Chdir(t.TempDir())
	k, precious := keysIn("keys"), conformance.CaseNamed(t, "window-post-2KiB-v1_1-1").File(t)
	settings := []byte("daemon.listen = '127.0.0.1:0'\nsrs.param_cache = 'keys'\n[tls]\ncert = 'a.pem'\nkey = 'b.pem'\nclient_ca = 'c.pem'\n")
	require.NoError(t, errors.Join(os.Mkdir(k.dir, 0o700), os.WriteFile("kiln.toml", settings, 0o600)))
	srs, otherKey := filepath.Join(k.dir, params.SRSFile), smallest.VerifyingKeyFile()
	for _, path := range []string{k.verifying, srs, otherKey, "on-another-disk", "b.pem", "input"} {
		require.NoError(t, os.WriteFile(path, precious, 0o600))
	}
	require.NoError(t, errors.Join(os.Symlink("../on-another-disk", k.proving), os.Link(srs, "hard"), os.Symlink("kiln.toml", "soft")))

	keyFiles := []string{k.proving, "./keys/../" + k.verifying, srs, otherKey, "on-another-disk", "hard", strings.Replace(k.proving, ".params", ".derived", 1)}
	withConfig := append([]string{"kiln.toml", "soft", "b.pem"}, keyFiles...)
	const bench = "bench single --backend cpu --params keys --vanilla input "
	for line, paths := range map[string][]string{
		"prove --backend cpu -c kiln.toml --vanilla input --out":  append(withConfig, "input"),
		"aggregate -c kiln.toml --sectors - --proofs input --out": append(withConfig, "input"),
		"report --backend cpu -c kiln.toml --out":                 withConfig,
		"bench gen-vanilla wpost --sector-size 2KiB -o":           {k.proving, srs},
		bench + "--json-file":                                     append(keyFiles, "input"),
		bench + "--timeline":                                      append(keyFiles, "input"),
		bench + "--perfetto new --html":                           {"./new"},
	} {
		for _, path := range paths {
			execute(t, "%s %s", line, path).fails(exitUsage, "write to another file")
		}
	}
	require.Equal(t, settings, contents(t, "kiln.toml"))
	for _, path := range []string{k.proving, k.verifying, srs, otherKey, "b.pem", "input"} {
		require.Equal(t, precious, contents(t, path))
	}
}

func TestAnOutputReplacesAnEarlierOneAndKeepsItsMode(t *testing.T) {
	out := writeTemp(t, nil)
	execute(t, "bench gen-vanilla wpost --sector-size 2KiB -o %s", out).succeeds()
	info, err := os.Stat(out)
	require.NoError(t, err)
	require.Positive(t, info.Size())
	require.EqualValues(t, 0o600, info.Mode())
}
