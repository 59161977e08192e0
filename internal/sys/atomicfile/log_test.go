package atomicfile

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALogReplacesItsFileOnlyWhenWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.log")
	holds := func(path, want string) {
		t.Helper()
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
	started := func(text string) *Log {
		log := NewLog(path)
		_, err := io.WriteString(log, text)
		require.NoError(t, err)
		holds(path+".partial", text)
		return log
	}
	require.NoError(t, WriteFile(path, []byte("old")))
	require.NoError(t, NewLog(path).Close())
	holds(path, "old")

	log := started("cut")
	writable := log.file
	defer writable.Close()
	var err error
	log.file, err = os.Open(log.partial) // it takes no writes, but syncs and closes
	require.NoError(t, err)
	_, err = io.WriteString(log, " short")
	require.Error(t, err)
	require.ErrorIs(t, log.Close(), err)
	holds(path, "old")

	require.NoError(t, started("new").Close())
	holds(path, "new")
	assert.NoFileExists(t, path+".partial")
}
