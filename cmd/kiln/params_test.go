package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil/params"
)

// keyReports returns the reports of `params check --json`, by circuit and ending.
func (e execution) keyReports() map[string]keyFileReport {
	var result struct{ Files []keyFileReport }
	require.NoError(e.t, json.Unmarshal([]byte(e.stdout), &result), e.stderr)
	reports := map[string]keyFileReport{}
	for _, r := range result.Files {
		reports[r.Circuit+filepath.Ext(r.Path)] = r
	}
	return reports
}

func TestParamsCheckPassesADevelopmentKeyOnlyWhenTold(t *testing.T) {
	k := newKeyFolder(t)
	e := execute(t, "params check -t wpost --params %s", k.dir).fails(exitFailed, "2 key files")
	require.Contains(t, e.stdout, "insecure     wpost-2k      "+smallest.ParamsFile())
	require.Contains(t, e.stdout, "--allow-unpublished")

	reports := execute(t, "params check -t wpost --params %s --allow-unpublished --prove --backend cpu --json", k.dir).succeeds().keyReports()
	require.Equal(t, map[string]keyFileReport{
		"wpost-2k.params": {Circuit: "wpost-2k", Path: k.proving, State: string(params.Insecure), OK: true, Proved: true},
		"wpost-2k.vk":     {Circuit: "wpost-2k", Path: k.verifying, State: string(params.Insecure), OK: true},
	}, reports)
}

func TestParamsCheckNamesEachMissingFile(t *testing.T) {
	reports := execute(t, "params check --params %s --allow-unpublished --json", newKeyFolder(t).dir).fails(exitFailed, "6 key files").keyReports()
	require.Len(t, reports, 8)
	require.Equal(t, keyMissing, reports["porep-2k.params"].State)

	reports = execute(t, "params check --params %s --json", t.TempDir()).fails(exitFailed, "8 key files").keyReports()
	require.Equal(t, keyMissing, reports["winning-32g.vk"].State)
	execute(t, "params check --params %s/absent", t.TempDir()).fails(exitFailed, "absent", "--params")
}

func TestParamsCheckNamesEachBadFile(t *testing.T) {
	for _, c := range []struct {
		file, cause string
		damage      func(k keyFolder)
	}{
		{"wpost-2k.params", "not on the curve", func(k keyFolder) { flipBit(t, k.proving, len(smallestKey.proving)-5) }},
		{"wpost-2k.params", "cut off", func(k keyFolder) { require.NoError(t, os.Truncate(k.proving, 1<<20)) }},
		{"wpost-2k.vk", "not on the curve", func(k keyFolder) { flipBit(t, k.verifying, 90) }},
		{"wpost-2k.vk", "does not belong", func(k keyFolder) {
			vk := contents(t, k.verifying)
			copy(vk, vk[96:192]) // β for α
			require.NoError(t, os.WriteFile(k.verifying, vk, 0o600))
		}},
	} {
		k := newKeyFolder(t)
		c.damage(k)
		r := execute(t, "params check -t wpost --params %s --allow-unpublished --json", k.dir).fails(exitFailed, "1 key file").keyReports()[c.file]
		require.Equal(t, keyBad, r.State)
		require.Contains(t, r.Error, c.cause)
	}
}

func TestParamsCommandsTakeTheDaemonsKeyFolder(t *testing.T) {
	k, empty := newKeyFolder(t), t.TempDir()
	config := writeTemp(t, []byte("[srs]\nparam_cache = '"+empty+"'\n"))
	const circuit = "-t wpost --sector-size 2KiB"
	execute(t, "params check %s --config %s", circuit, config).fails(exitFailed, empty)
	execute(t, "params derive %s --config %s", circuit, config).fails(exitFailed, empty)
	execute(t, "params check %s --config %s --params %s --allow-unpublished", circuit, config, k.dir).succeeds()
	execute(t, "params check --config %s-absent", config).fails(exitFailed, "-absent")
}

func TestALinkToNothingIsNamed(t *testing.T) {
	k := keysIn(t.TempDir())
	require.NoError(t, os.Symlink(filepath.Join(k.dir, "unmounted"), k.proving))
	const cause = "unmounted, which does not exist"
	require.Contains(t, execute(t, "params check -t wpost --params %s", k.dir).fails(exitFailed).stdout, cause)
	execute(t, "params derive -t wpost --sector-size 2KiB --params %s", k.dir).fails(exitFailed, cause)
	requireNoProof(t, postInput(t, 1), k.dir, cause)
}

func TestAnUnfinishedKeyNamesTheCommandThatMendsIt(t *testing.T) {
	k := newKeyFolder(t)
	require.NoError(t, os.WriteFile(k.proving, make([]byte, len(smallestKey.proving)), 0o600))
	mend := "`kiln params fetch --sector-size 2KiB --params " + k.dir + " --type window-post --replace`"
	execute(t, "prove %s --backend cpu --params %s -o -", postInput(t, 1), k.dir).fails(exitFailed, "unfinished or damaged", mend)
	for _, line := range []string{"params check -t wpost", "doctor --config= --backend cpu --listen 127.0.0.1:0"} {
		require.Contains(t, execute(t, "%s --params %s", line, k.dir).fails(exitFailed).stdout, mend)
	}
}
