package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

const piece = 1000

var (
	content = func() []byte {
		data := make([]byte, 8*piece+500)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		return data
	}()
	key = params.File{Name: "key.params", CID: "QmKey", Digest: fmt.Sprintf("%x", blake2b.Sum512(content))[:32], LeastBytes: 8*piece + 500, MostBytes: 10 * piece}
)

// A scene is a folder, and a gateway on loopback.
type scene struct {
	*testing.T
	options  Options
	limits   limits
	requests atomic.Int64
	notes    sync.Map
}

// A misbehaviour may answer the n-th request, of which the first is the probe.
type misbehaviour func(n int64, w http.ResponseWriter, r *http.Request) (answered bool)

func newScene(t *testing.T, misbehave misbehaviour) *scene {
	s := sceneAt(t, t.TempDir(), "")
	s.serve(misbehave)
	return s
}

func sceneAt(t *testing.T, dir, gateway string) *scene {
	s := &scene{T: t, limits: limits{piece, 4, time.Millisecond, 20 * time.Millisecond, time.Minute, atomicfile.FreeBytes, nil}}
	s.options = Options{
		Dir: dir, Files: []params.File{key}, Connections: 3, Step: func(string) {}, Progress: func(_, _ int64) {},
		Note: func(format string, args ...any) { s.notes.Store(fmt.Sprintf(format, args...), true) },
	}
	s.use(gateway)
	return s
}

func (s *scene) use(gateways ...string) {
	s.options.Gateways = nil
	for _, text := range gateways {
		gateway, _ := ParseGateway(text)
		s.options.Gateways = append(s.options.Gateways, gateway)
	}
}

// serve makes a new gateway the only one, and returns its URL.
func (s *scene) serve(misbehave misbehaviour) string {
	s.requests.Store(0)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := s.requests.Add(1); r.URL.Path != "/ipfs/QmKey" {
			http.NotFound(w, r)
		} else if misbehave == nil || !misbehave(n, w, r) {
			send(w, r, content)
		}
	}))
	s.Cleanup(gateway.Close)
	s.use(gateway.URL + "/ipfs")
	return gateway.URL + "/ipfs"
}

func send(w http.ResponseWriter, r *http.Request, data []byte) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

func (s *scene) path() string { return filepath.Join(s.options.Dir, key.Name) }

func (s *scene) run(ctx context.Context) (result Result, err error) {
	err = run(ctx, s.options, s.limits, func(r Result) { result = r })
	return result, err
}

func (s *scene) succeeds() Result {
	s.Helper()
	result, err := s.run(s.Context())
	require.NoError(s, err)
	got, err := os.ReadFile(s.path())
	require.NoError(s, err)
	require.True(s, bytes.Equal(content, got))
	require.EqualValues(s, len(content), result.Bytes)
	left, _ := os.ReadDir(s.options.Dir)
	require.Len(s, left, 1)
	return result
}

func (s *scene) fails(text string) {
	s.Helper()
	_, err := s.run(s.Context())
	require.ErrorContains(s, err, text)
	require.NoFileExists(s, s.path())
}

func (s *scene) noted(text string) (found bool) {
	for note := range s.notes.Range {
		found = found || strings.Contains(note.(string), text)
	}
	return found
}

// A cutter drops the connection after so many bytes of the body.
type cutter struct {
	http.ResponseWriter
	left int
}

func (c *cutter) Write(data []byte) (int, error) {
	if len(data) <= c.left {
		c.left -= len(data)
		return c.ResponseWriter.Write(data)
	}
	_, _ = c.ResponseWriter.Write(data[:c.left])
	c.ResponseWriter.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func refuse(code int, when func(n int64) bool) misbehaviour {
	return func(n int64, w http.ResponseWriter, _ *http.Request) bool {
		if when(n) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(code)
		}
		return when(n)
	}
}

func always(int64) bool { return true }

func TestRangesComeInParallelAndAGoodFileIsKept(t *testing.T) {
	var together sync.WaitGroup
	together.Add(3)
	s := newScene(t, func(n int64, _ http.ResponseWriter, _ *http.Request) bool {
		if 2 <= n && n <= 4 {
			together.Done()
			together.Wait()
		}
		return false
	})
	require.NotNil(t, s.succeeds().From)
	require.Nil(t, s.succeeds().From)
	require.EqualValues(t, 1+9, s.requests.Load())
}

func TestTroubleThatPassesIsSurvived(t *testing.T) {
	for name, c := range map[string]struct {
		misbehave misbehaviour
		note      string
	}{
		"429": {refuse(429, func(n int64) bool { return n%2 == 1 && n < 7 }), "429 Too Many Requests; trying again in 20ms"},
		"503": {refuse(503, func(n int64) bool { return n == 3 || n == 4 }), "503 Service Unavailable"},
		"a connection is cut before its first byte": {func(n int64, w http.ResponseWriter, r *http.Request) bool {
			send(&cutter{w, int(n-2) * 150 * int(n-2)}, r, content)
			return true
		}, "unexpected EOF"},
		"one answer ignores its range": {func(n int64, _ http.ResponseWriter, r *http.Request) bool {
			if n == 5 {
				r.Header.Del("Range")
			}
			return false
		}, "it answered 200 OK"},
		"no ranges, and a cut": {func(n int64, w http.ResponseWriter, r *http.Request) bool {
			r.Header.Del("Range")
			send(&cutter{w, int(n) * 2 * piece}, r, content)
			return true
		}, "does not support range requests"},
		"no ranges, no length, and a cut": {func(n int64, w http.ResponseWriter, _ *http.Request) bool {
			w.(http.Flusher).Flush()
			_, _ = (&cutter{w, int(n) * 2 * piece}).Write(content)
			return true
		}, "does not support range requests"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.misbehave)
			s.succeeds()
			require.True(t, s.noted(c.note))
		})
	}
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	s := newScene(t, func(n int64, _ http.ResponseWriter, r *http.Request) bool {
		if n == 2 {
			<-r.Context().Done()
		}
		return n == 2
	})
	s.limits.stall, s.limits.attempts = 200*time.Millisecond, 100
	s.succeeds()
	require.True(t, s.noted("it sent nothing for 200ms"))
}

func TestTroubleThatLastsIsNamedAndLeavesNothing(t *testing.T) {
	serving := func(data []byte) misbehaviour {
		return func(_ int64, w http.ResponseWriter, r *http.Request) bool { send(w, r, data); return true }
	}
	wrong := bytes.Clone(content)
	wrong[4321] ^= 1
	for text, misbehave := range map[string]misbehaviour{
		"4 times in a row: it answered 503":      refuse(503, always),
		"4 times in a row: it answered 429":      refuse(429, always),
		"/ipfs/QmKey: it answered 404 Not Found": refuse(404, always),
		"8.3 KiB that lack the published digest": serving(wrong),
		"has 12 B, and the file has 8.3 KiB":     serving([]byte("<p>Log in</p")),
		"TiB, and the file has 8.3 KiB": func(_ int64, w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Content-Range", "bytes 0-0/999999999999999")
			w.WriteHeader(http.StatusPartialContent)
			return true
		},
	} {
		s := newScene(t, misbehave)
		s.fails(text)
		left, _ := os.ReadDir(s.options.Dir)
		require.Empty(t, left, text)
	}
}

// leaveHalf has a gateway fail after four pieces, and then recover.
func leaveHalf(t *testing.T) *scene {
	s := newScene(t, refuse(503, func(n int64) bool { return n > 5 }))
	s.options.Connections = 1
	s.fails("503")
	s.serve(nil)
	return s
}

func TestAFailedFetchResumesAndNeedsSpaceOnlyForTheRest(t *testing.T) {
	s := leaveHalf(t)
	// An unfinished piece has its blocks too.
	file, err := os.OpenFile(atomicfile.PartialPath(s.path()), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt(content[:4*piece+500], 0)
	require.NoError(t, errors.Join(err, file.Sync()))
	info, err := file.Stat()
	require.NoError(t, errors.Join(err, file.Close()))
	require.Greater(t, 512*statOf(info).Blocks, int64(4*piece+500))
	free := key.LeastBytes - 512*statOf(info).Blocks - 1
	s.limits.freeBytes = func(string) (int64, bool) { return free, true }
	s.fails("lacks 1 B: the rest of the files takes ")
	free++
	require.EqualValues(t, 4*piece, s.succeeds().Resumed)
	require.EqualValues(t, 1+5, s.requests.Load())
}

func TestADamagedRemnantIsFetchedAgain(t *testing.T) {
	for _, damage := range []func(path string) error{
		func(path string) error {
			return os.WriteFile(atomicfile.PartialPath(path), make([]byte, len(content)), 0o600)
		},
		func(path string) error { return os.Remove(atomicfile.PartialPath(path)) },
		func(path string) error { return os.Truncate(ledgerPath(path), 9) },
	} {
		s := leaveHalf(t)
		require.NoError(t, damage(s.path()))
		require.Zero(t, s.succeeds().Resumed)
	}
}

func TestAnotherFileStaysUnlessItMayBeReplaced(t *testing.T) {
	s := newScene(t, refuse(404, always))
	elsewhere := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.Symlink(elsewhere, s.path()))
	_, err := s.run(t.Context())
	require.ErrorContains(t, err, "mount its disk")
	require.NoError(t, os.WriteFile(elsewhere, content[:99], 0o600))
	_, err = s.run(t.Context())
	require.ErrorIs(t, err, ErrInTheWay)
	s.options.Replace = true
	_, err = s.run(t.Context())
	require.ErrorIs(t, err, ErrRefused)
	old, _ := os.ReadFile(elsewhere)
	require.Equal(t, content[:99], old)

	s.serve(nil)
	s.succeeds()
	target, _ := os.Readlink(s.path())
	require.Equal(t, elsewhere, target)
}

// TestChild is the process of the next two tests. With a limit, its writes fail from that offset on.
func TestChild(t *testing.T) {
	dir := os.Getenv("KILN_TEST_FETCH_DIR")
	if dir == "" {
		t.Skip("other tests run it")
	}
	s := sceneAt(t, dir, os.Getenv("KILN_TEST_FETCH_GATEWAY"))
	s.options.Connections = 1
	if os.Getenv("KILN_TEST_FETCH_FULL") != "" {
		signal.Ignore(unix.SIGXFSZ)
		s.options.Progress = func(_, _ int64) {
			require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 4*piece + 10, Max: 4*piece + 10}))
		}
	}
	s.fails("file too large")
	require.False(t, s.noted("trying again"))
}

func (s *scene) child(env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^TestChild$")
	cmd.Env = append(env, "KILN_TEST_FETCH_DIR="+s.options.Dir, "KILN_TEST_FETCH_GATEWAY="+s.options.Gateways[0].String())
	return cmd
}

func TestAKilledFetchResumes(t *testing.T) {
	halfway := make(chan struct{})
	s := newScene(t, func(n int64, _ http.ResponseWriter, r *http.Request) bool {
		if n == 6 {
			close(halfway)
			<-r.Context().Done()
		}
		return n == 6
	})
	child := s.child()
	require.NoError(t, child.Start())
	<-halfway
	held, err := tryLock(filepath.Join(s.options.Dir, lockFile))
	require.NoError(t, err)
	require.Nil(t, held, "a node could fetch at the same time")
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	require.NoFileExists(t, s.path())
	require.EqualValues(t, 4*piece, s.succeeds().Resumed)
}

func TestADiskThatFillsEndsTheFetchWhichThenResumes(t *testing.T) {
	s := newScene(t, nil)
	out, err := s.child("KILN_TEST_FETCH_FULL=1").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.EqualValues(t, 4*piece, s.succeeds().Resumed)
}
