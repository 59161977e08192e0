package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// resumeAndAppend leaves the partial open.
func resumeAndAppend(t *testing.T, path string, replace bool, text string) *Partial {
	t.Helper()
	p, err := Resume(path, replace)
	require.NoError(t, err)
	info, err := p.Stat()
	require.NoError(t, err)
	_, err = p.WriteAt([]byte(text), info.Size())
	require.NoError(t, err)
	return p
}

func TestAPartialOutlastsItsRunAndServesOneAtATime(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	p := resumeAndAppend(t, path, false, "one")
	_, err := Resume(path, false)
	require.ErrorIs(t, err, ErrBusy)
	RemovePartial(path)
	require.ErrorIs(t, p.Resize(1<<60), unix.ENOSPC)
	require.NoError(t, p.Close())
	requireFiles(t, dir, map[string]string{".file.partial": "one"})

	p = resumeAndAppend(t, path, false, " two")
	require.NoError(t, p.Commit())
	p.Discard()
	_, err = Resume(path, false)
	require.ErrorIs(t, err, fs.ErrExist)
	requireFiles(t, dir, map[string]string{"file": "one two"})

	require.NoError(t, resumeAndAppend(t, path, true, "three").Close())
	RemovePartial(path)
	requireFiles(t, dir, map[string]string{"file": "one two"})
}

func TestAPartialReplacesAFileButNoFolder(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, WriteFile(path, []byte("old")))
	p := resumeAndAppend(t, path, true, "newer")
	require.NoError(t, p.Commit())
	p.Discard()
	requireFiles(t, dir, map[string]string{"file": "newer"})

	_, err := Resume(dir, true)
	require.ErrorIs(t, err, fs.ErrExist)
}

func TestARemovedPartialNeitherCommitsNorDiscardsItsSuccessor(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	first := resumeAndAppend(t, path, false, "first")
	require.NoError(t, os.Remove(first.Name()))
	second := resumeAndAppend(t, path, false, "second")
	defer second.Discard()
	require.ErrorContains(t, first.Commit(), "was removed")
	first.Discard()
	requireFiles(t, dir, map[string]string{".file.partial": "second"})
}

func TestAPartialIsNeverAnotherFile(t *testing.T) {
	dir := t.TempDir()
	path, other := filepath.Join(dir, "file"), filepath.Join(dir, "other")
	require.NoError(t, os.WriteFile(other, []byte("other"), 0o600))
	require.NoError(t, os.Symlink(other, PartialPath(path)))
	_, err := Resume(path, false)
	require.ErrorContains(t, err, "remove it")

	require.NoError(t, os.Remove(PartialPath(path)))
	require.NoError(t, os.Link(other, PartialPath(path)))
	require.NoError(t, resumeAndAppend(t, path, false, "own").Close())
	requireFiles(t, dir, map[string]string{"other": "other", ".file.partial": "own"})
}
