package fetch

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// lockAsNode tries a lock that, unlike a node's, also excludes its own process.
func (s *scene) lockAsNode() (*os.File, error) {
	lock, err := os.Create(filepath.Join(s.options.Dir, "fetch.lock"))
	if err != nil {
		return nil, err
	}
	s.Cleanup(func() { _ = lock.Close() })
	return lock, unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func TestItWaitsForANodeAndTakesItsFile(t *testing.T) {
	s := newScene(t, nil)
	lock, err := s.lockAsNode()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.path(), content[:99], 0o600))
	s.options.Note = func(string, ...any) {
		require.NoError(t, errors.Join(os.WriteFile(s.path(), content, 0o600), os.Remove(lock.Name()), lock.Close()))
	}
	require.Nil(t, s.succeeds().From)
	require.Zero(t, s.requests.Load())
}

func TestAFileThatANodeBeginsDuringTheCheckIsAwaited(t *testing.T) {
	s := newScene(t, nil)
	require.NoError(t, os.WriteFile(s.path(), content[:99], 0o600))
	var lock *os.File
	s.options.Step = func(string) {
		if lock == nil {
			lock, _ = s.lockAsNode()
		}
	}
	s.options.Note = func(string, ...any) {
		require.NoError(t, errors.Join(os.WriteFile(s.path(), content, 0o600), os.Remove(lock.Name()), lock.Close()))
	}
	require.Nil(t, s.succeeds().From)
}

func TestANodeWaitsOnlyForAFetchThatBringsAllItWants(t *testing.T) {
	other := params.File{Name: "other.vk", LeastBytes: 1, MostBytes: 1}
	for name, c := range map[string]struct {
		present map[string][]byte
		waits   bool
	}{
		"nothing is missing":     {map[string][]byte{key.Name: content, other.Name: {0}}, false},
		"the fetch completes it": {map[string][]byte{other.Name: {0}}, true},
		"another is missing":     {nil, false},
		"another is unfinished":  {map[string][]byte{other.Name: {}}, false},
	} {
		s, tries, waits := newScene(t, nil), 0, false
		s.options.NodeFiles, s.options.Connections = []params.File{key, other}, 1
		for name, data := range c.present {
			require.NoError(t, os.WriteFile(filepath.Join(s.options.Dir, name), data, 0o600))
		}
		s.options.Progress = func(_, _ int64) {
			if tries++; tries == 1 {
				_, err := s.lockAsNode()
				waits = err != nil
			}
		}
		_, err := s.run(t.Context())
		require.NoError(t, err, name)
		require.Positive(t, tries, name)
		require.Equal(t, c.waits, waits, name)
	}
}

func TestTwoFetchesTakeTurnsWithoutTheNodesLock(t *testing.T) {
	second, waiting, ended := newScene(t, nil), make(chan struct{}), make(chan Result, 1)
	second.options.Note = func(string, ...any) { close(waiting) }
	first := sceneAt(t, second.options.Dir, "")
	first.options.NodeFiles = []params.File{{Name: "other.vk"}}
	first.serve(func(n int64, _ http.ResponseWriter, _ *http.Request) bool {
		if n == 1 {
			go func() {
				result, err := second.run(context.Background())
				assert.NoError(t, err)
				ended <- result
			}()
			<-waiting
		}
		return false
	})
	_, err := first.run(t.Context())
	require.NoError(t, err)
	require.Equal(t, Result{File: key, Bytes: int64(len(content))}, <-ended)
}

func TestANodeOfAnotherUserCanGoOn(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	node, sudoer := os.Geteuid(), os.Geteuid()
	if node == 0 {
		node, sudoer = 4711, 4712
	}
	t.Setenv("SUDO_UID", "4712")
	requireAccess := func(path string, owner int, mode fs.FileMode) {
		t.Helper()
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, []any{uint32(owner), mode}, []any{statOf(info).Uid, info.Mode().Perm()}, path)
	}
	s, home := newScene(t, nil), t.TempDir()
	require.NoError(t, os.Chown(home, node, -1))
	s.options.Dir = filepath.Join(home, "new", "keys")
	s.options.Step = func(name string) {
		if name == "Fetching "+key.Name {
			requireAccess(filepath.Join(s.options.Dir, lockFile), statOwner(t, s.options.Dir), 0o666)
		}
	}
	s.succeeds()
	requireAccess(s.options.Dir, node, 0o755)
	requireAccess(s.path(), node, 0o644)

	require.NoError(t, errors.Join(os.Truncate(s.path(), 9), os.Chown(s.path(), sudoer, -1), os.Chmod(s.path(), 0o640)))
	s.options.Replace = true
	s.succeeds()
	requireAccess(s.path(), sudoer, 0o640)

	shared := t.TempDir()
	require.NoError(t, os.Chmod(shared, fs.ModeSticky|0o777))
	s.options.Dir = filepath.Join(shared, "keys")
	s.succeeds()
	requireAccess(s.options.Dir, sudoer, 0o755)
}

func statOwner(t *testing.T, path string) int {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return int(statOf(info).Uid)
}

func TestNoLinkInTheFolderIsWrittenThrough(t *testing.T) {
	for _, name := range []string{lockFile, atomicfile.PartialPath(key.Name), ledgerPath(key.Name), nextLedgerPath(key.Name)} {
		s, other := newScene(t, nil), filepath.Join(t.TempDir(), "other")
		require.NoError(t, errors.Join(os.WriteFile(other, []byte("mine"), 0o600), os.Symlink(other, filepath.Join(s.options.Dir, name))))
		_, _ = s.run(t.Context())
		info, err := os.Stat(other)
		require.NoError(t, err)
		require.Equal(t, []any{int64(4), fs.FileMode(0o600)}, []any{info.Size(), info.Mode()}, name)
	}
}
