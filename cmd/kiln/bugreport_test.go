package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/version"
)

func TestReportProvesAndNamesNoMiner(t *testing.T) {
	private := filepath.Join(t.TempDir(), "acme's f01234")
	k, file, out := keysIn(filepath.Join(private, "keys")), writeTemp(t, nil), filepath.Join(t.TempDir(), "report")
	require.NoError(t, os.Mkdir(private, 0o700))
	require.NoError(t, os.Rename(newKeyFolder(t).dir, k.dir))
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "srs.param_cache = %q\ndaemon.listen = '192.0.2.7:9820'", k.dir+"/"), 0o600))
	report := func() execution {
		e := execute(t, "report -c %s --backend cpu --allow-unpublished-keys -o %s", file, out)
		require.Equal(t, e.stdout, string(contents(t, out)))
		for _, secret := range []string{"acme", "01234", "05678", "/absent", "192.0.2.7", file} {
			require.NotContains(t, e.stdout, secret)
		}
		return e
	}
	text := report().succeeds().stdout
	require.Contains(t, text, version.String())
	require.Regexp(t, `(?s)Keys in KEYS.*no card was tested.*wpost-2k\n.*the CPU: a verified proof in \d`, text)

	flipBit(t, k.proving, len(smallestKey.proving)/2)
	require.NoError(t, os.Symlink("/absent/t05678_keys/a", filepath.Join(k.dir, fil.Circuit{Kind: fil.Snap, Size: fil.Size2KiB}.ParamsFile())))
	text = report().fails(exitFailed, "problems found: 2").stdout
	require.Regexp(t, `(?s)snap-2k: the key is a link to nothing.*problem .*KEYS/v28-proof-of-spacetime`, text)
	require.NotContains(t, text, "a verified proof")

	noCard := execute(t, "report --config= --backend cuda --devices 99 --params %s", t.TempDir()).fails(exitFailed)
	require.NotContains(t, noCard.stdout, "Self-test", "the missing card is the one problem with cards")

	execute(t, "report --config= --backend cpu -o %s/absent/report", t.TempDir()).fails(exitFailed, "absent/report")
}

func TestReportQuotesNothingThatTheOperatorWrote(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(os.Rename(newKeyFolder(t).dir, "acme-keys"), os.Mkdir("acme-empty", 0o700), os.Symlink("/absent/acme", "acme-link")))
	t.Setenv(params.DirVariable, "acme-keys")
	for text, want := range map[string]string{
		"\ndaemon.listen = '192.0.2.7;9820'":        "a mistake in line 2",
		"daemon.allow = ['192.0.2.7/99']":           "a mistake in line 1",
		"daemon.listen = 192.0.2.7:9820":            "a mistake in line 1",
		"srs.param_cache = 'acme-keys'":             "Keys in KEYS",
		"srs.param_cache = 'acme-empty'":            "NODE_KEYS has keys",
		"srs.param_cache = 'acme-link/keys'":        "is a link to nothing",
		"gpus.gpu_threads = 32\nsrs.preload = []\n": "has no meaning",
	} {
		require.NoError(t, os.WriteFile("acme.toml", []byte(text), 0o600))
		report := execute(t, "report -c acme.toml --backend cpu").fails(exitFailed).stdout
		require.Contains(t, report, want)
		require.NotRegexp(t, `acme|192\.0`, report)
	}
}
