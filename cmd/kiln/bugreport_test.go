package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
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
		for _, secret := range []string{"acme", "01234", "05678", "192.0.2.7", file} {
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
	require.Regexp(t, `(?s)/absent/MINER_keys.*problem .*KEYS/v28-proof-of-spacetime`, text)
	require.NotContains(t, text, "a verified proof")

	noCard := execute(t, "report --config= --backend cuda --devices 99 --params %s", t.TempDir()).fails(exitFailed)
	require.NotContains(t, noCard.stdout, "Self-test", "the missing card is the one problem with cards")

	execute(t, "report --config= --backend cpu -o %s/absent/report", t.TempDir()).fails(exitFailed, "absent/report")
}
