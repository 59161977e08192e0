package lotus_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	output, err := cmd.Output()
	require.NoError(t, err, argv)
	return strings.TrimSpace(string(output))
}

// chaintest builds and runs the result, which takes filecoin-ffi.
func TestThePatchAppliesToLotus(t *testing.T) {
	module := run(t, ".", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/filecoin-project/lotus")
	patch, err := filepath.Abs("lotus.patch")
	require.NoError(t, err)
	text, err := os.ReadFile(patch)
	require.NoError(t, err)
	checkout := t.TempDir()
	for _, match := range regexp.MustCompile(`(?m)^--- a/(.*)$`).FindAllStringSubmatch(string(text), -1) {
		source, err := os.ReadFile(filepath.Join(module, match[1]))
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Join(checkout, filepath.Dir(match[1])), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(checkout, match[1]), source, 0o600))
	}
	run(t, checkout, "git", "init", "--quiet")
	run(t, checkout, "git", "apply", patch)
	assert.Empty(t, run(t, checkout, "gofmt", "-l", "."))
}
