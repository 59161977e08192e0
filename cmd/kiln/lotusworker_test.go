package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLotusWorkerSaysWhatIsWrongAtTheStart(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("MINER_API_INFO", "")
	t.Setenv("STORAGE_API_INFO", "")
	worker := func(flags string) execution {
		return execute(t, "lotus-worker --state %s --miner-repo %[1]s --addr unix://%[1]s/socket %s", dir, flags)
	}
	worker("--tasks porep,c2").fails(exitUsage, "winning-post, window-post, porep, snap", `"porep,c2"`)
	worker("--jobs 0").fails(exitUsage, "--jobs")
	worker("--listen 3460").fails(exitUsage, "host:port")
	worker("--backend cpu").fails(exitUsage, "does not apply with --addr")
	worker("").fails(exitFailed, "no lotus-miner was found", "MINER_API_INFO")

	t.Setenv("MINER_API_INFO", "secret:nonsense")
	assert.NotContains(t, worker("").fails(exitFailed, "$MINER_API_INFO", "api-info").stderr, "secret")
}
