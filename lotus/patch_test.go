package lotus_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const page = "../docs/lotus.md"

// inPage returns the groups of each match in the page.
func inPage(t *testing.T, pattern string) [][]string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, matches)
	return matches
}

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	output, err := cmd.Output()
	require.NoError(t, err, argv)
	return strings.TrimSpace(string(output))
}

func TestThePagesPatchAppliesToLotus(t *testing.T) {
	module := strings.Fields(run(t, ".", "go", "list", "-m", "-f", "{{.Version}} {{.Dir}}", "github.com/filecoin-project/lotus"))
	assert.Equal(t, module[0], inPage(t, `Lotus \((v[0-9.]+)\)`)[0][1])
	checkout := t.TempDir()
	for _, match := range inPage(t, `(?m)^--- a/(.*)$`) {
		source, err := os.ReadFile(filepath.Join(module[1], match[1]))
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Join(checkout, filepath.Dir(match[1])), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(checkout, match[1]), source, 0o600))
	}
	patch, err := filepath.Abs(page)
	require.NoError(t, err)
	run(t, checkout, "git", "init", "--quiet")
	run(t, checkout, "git", "apply", patch)
	assert.Empty(t, run(t, checkout, "gofmt", "-l", "."))
	run(t, ".", "go", "vet", filepath.Join(checkout, "lib/kiln/kiln.go"))
}

func TestThePagesSettingsLetASmallHostTakeTheWork(t *testing.T) {
	settings := map[string]string{}
	for _, match := range inPage(t, `(?m)^(\w+)=(\d+)$`) {
		settings[match[1]] = match[2]
	}
	unread := maps.Clone(settings)
	table, err := storiface.ParseResourceEnv(func(key, _ string) (string, bool) {
		delete(unread, key)
		value, found := settings[key]
		return value, found
	})
	require.NoError(t, err)
	assert.Empty(t, unread, "Lotus does not know these")

	const cores, cards = 16, 1
	asked := func(r storiface.Resources) uint64 { return max(r.MinMemory, r.MaxMemory) + r.BaseMinMemory }
	for _, task := range []sealtasks.TaskType{sealtasks.TTCommit2, sealtasks.TTProveReplicaUpdate2, sealtasks.TTGenerateWindowPoSt, sealtasks.TTGenerateWinningPoSt} {
		for _, sealProof := range []abi.RegisteredSealProof{abi.RegisteredSealProof_StackedDrg32GiBV1_1, abi.RegisteredSealProof_StackedDrg64GiBV1_1_Feat_SyntheticPoRep} {
			r := table[task][sealProof]
			assert.EqualValues(t, 1<<30, asked(r), task)
			assert.EqualValues(t, 1, r.Threads(cores, cards), task)
			assert.Zero(t, r.GPUUtilization, task)
		}
	}
	// The page's reason for them.
	assert.EqualValues(t, 182<<30, asked(storiface.ResourceTable[sealtasks.TTCommit2][abi.RegisteredSealProof_StackedDrg32GiBV1_1]))
	assert.EqualValues(t, 128<<30, asked(storiface.ResourceTable[sealtasks.TTGenerateWindowPoSt][abi.RegisteredSealProof_StackedDrg32GiBV1_1]))
}
