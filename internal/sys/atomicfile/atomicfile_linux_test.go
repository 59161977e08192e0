package atomicfile

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// requireFiles checks that dir holds exactly these files.
func requireFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	got := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		got[entry.Name()] = string(data)
	}
	require.Equal(t, want, got)
}

func tmpfsDir(t *testing.T) string {
	var stat unix.Statfs_t
	if unix.Statfs("/dev/shm", &stat) != nil || stat.Type != unix.TMPFS_MAGIC {
		t.Skip("/dev/shm is not a tmpfs")
	}
	dir, err := os.MkdirTemp("/dev/shm", "kiln-test-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}

func TestWriteFileReplacesAndWriteNewFileDoesNot(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, CheckWritable(path))
	requireFiles(t, dir, map[string]string{})
	require.NoError(t, WriteNewFile(path, []byte("first")))
	require.ErrorIs(t, WriteNewFile(path, []byte("second")), fs.ErrExist)
	requireFiles(t, dir, map[string]string{"file": "first"})
	require.NoError(t, WriteFile(path, []byte("third")))
	requireFiles(t, dir, map[string]string{"file": "third"})

	require.NoError(t, os.Symlink(path, filepath.Join(dir, "link")))
	require.NoError(t, WriteFile(filepath.Join(dir, "link"), []byte("fourth")))
	requireFiles(t, dir, map[string]string{"file": "fourth", "link": "fourth"})
}

func TestCreateNewKeepsWhatWasPut(t *testing.T) {
	for name, newDir := range map[string]func(*testing.T) string{"disk": (*testing.T).TempDir, "tmpfs": tmpfsDir} {
		t.Run(name, func(t *testing.T) {
			dir := newDir(t)
			path := filepath.Join(dir, "file")
			f, err := CreateNew(path, 5)
			require.NoError(t, err)
			defer f.Discard()
			require.NoError(t, f.Put([]byte("newer"), 0))
			require.NoError(t, f.Commit())
			requireFiles(t, dir, map[string]string{"file": "newer"})

			_, err = CreateNew(dir, 5)
			require.ErrorIs(t, err, fs.ErrExist)
		})
	}
}

func TestErrorsNameTheFinalPath(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "absent", "file")
	require.EqualError(t, WriteFile(path, nil), "write "+path+": no such file or directory")
	require.ErrorIs(t, CheckWritable(path), fs.ErrNotExist)
	require.ErrorIs(t, CheckWritable(dir), unix.EISDIR)
}

func TestAPipeIsWrittenToAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer reader.Close()
	require.NoError(t, WriteFile(path, []byte("proof")))
	got := make([]byte, 5)
	_, err = reader.Read(got)
	require.NoError(t, err)
	require.Equal(t, "proof", string(got))
}

func TestTheLoserOfARaceReplacesNothing(t *testing.T) {
	for name, open := range map[string]func(path string, replace bool) (*File, error){"unnamed": create, "named": createNamed} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			var files [2]*File
			for i := range files {
				var err error
				files[i], err = open(filepath.Join(dir, "file"), false)
				require.NoError(t, err)
			}
			require.NoError(t, files[0].finish([]byte("winner")))
			require.ErrorIs(t, files[1].finish([]byte("loser")), fs.ErrExist)
			requireFiles(t, dir, map[string]string{"file": "winner"})
		})
	}
}

func TestParallelWritesThatSharePages(t *testing.T) {
	want := bytes.Repeat([]byte("0123456789a"), 20_000)
	for _, dir := range []string{t.TempDir(), tmpfsDir(t)} {
		f, err := CreateNew(filepath.Join(dir, "file"), int64(len(want)))
		require.NoError(t, err)
		require.NoError(t, parallel.Chunks(t.Context(), len(want), 1000, func(first, end int) error {
			return f.Put(want[first:end], int64(first))
		}))
		require.NoFileExists(t, f.path)
		require.NoError(t, f.Commit())
		f.Discard()
		requireFiles(t, dir, map[string]string{"file": string(want)})
	}
}

func TestAFullFileSystemIsAnError(t *testing.T) {
	dir := tmpfsDir(t)
	_, err := CreateNew(filepath.Join(dir, "file"), 1<<60)
	require.ErrorIs(t, err, unix.ENOSPC)

	// A page beyond the end of the file faults as one that cannot be allocated does.
	f, err := CreateNew(filepath.Join(dir, "file"), 1<<20)
	require.NoError(t, err)
	require.NotNil(t, f.mapping)
	require.NoError(t, f.file.Truncate(0))
	require.ErrorIs(t, f.finish(make([]byte, 1<<20)), unix.ENOSPC)
	requireFiles(t, dir, map[string]string{})
}

func TestAKilledProcessLeavesNothing(t *testing.T) {
	const variable = "KILN_TEST_DIE_WRITING"
	if path := os.Getenv(variable); path != "" {
		f, err := CreateNew(path, 8)
		require.NoError(t, err)
		require.NoError(t, f.Put([]byte("half"), 0))
		require.NoError(t, unix.Kill(os.Getpid(), unix.SIGKILL))
	}
	dir := tmpfsDir(t)
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+filepath.Join(dir, "file"))
	require.EqualError(t, child.Run(), "signal: killed")
	requireFiles(t, dir, map[string]string{})
}
