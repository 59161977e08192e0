package infile

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestAPipeThatDoesNotEndIsGivenUp(t *testing.T) {
	path := newPipe(t)
	_, err := readSmall(path, 8, time.Millisecond)
	require.ErrorContains(t, err, path+" is a pipe", "with no writer")

	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer writer.Close()
	_, err = readSmall(path, 8, time.Millisecond)
	assert.ErrorContains(t, err, path+" is a pipe", "with a silent writer")
}

func TestAPipeThatEndsIsReadUpToTheLimit(t *testing.T) {
	path := newPipe(t)
	go func() { _ = os.WriteFile(path, []byte("0123456789"), 0) }()
	data, err := readSmall(path, 8, time.Hour)
	require.NoError(t, err)
	assert.Equal(t, "01234567", string(data))
}
