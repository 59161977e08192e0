package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheShellCompletesValues(t *testing.T) {
	const noFiles, folders, files = ":4", ":16", ":0"
	for line, want := range map[string]string{
		"prove --type win":                 "window-post winning-post " + noFiles,
		"bench batch --sector-size 3":      "32GiB " + noFiles,
		"params fetch -t window-post,w":    "window-post,winning-post " + noFiles,
		"daemon --preload porep-2k,snap-6": "porep-2k,snap-64g " + noFiles,
		"doctor --kernel-set c":            "consumer " + noFiles,
		"setup --backend cu":               "cuda " + noFiles,
		"evict wpost-3":                    "wpost-32g " + noFiles,
		"bench preload -c winning-5":       "winning-512m " + noFiles,
		"prove --vram-limit 1":             noFiles,
		"params check --params k":          folders,
		"prove --c1 c":                     files,
		"prove --out p":                    files,
		"bench batch --html r":             files,
	} {
		require.Equal(t, want, strings.Join(strings.Fields(execute(t, "__complete %s", line).succeeds().stdout), " "), line)
	}
}

func TestBothSpellingsOfVersionAgree(t *testing.T) {
	text := execute(t, "--version").succeeds().stdout
	require.Equal(t, text, execute(t, "version").succeeds().stdout)
	require.Contains(t, text, execute(t, "version --json").succeeds().json()["kiln_version"])
}
