package fetch

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/fil/params"
)

func page(withLength bool) misbehaviour {
	return func(_ int64, w http.ResponseWriter, _ *http.Request) bool {
		text := bytes.Repeat([]byte("<p>Back soon</p>"), 5*piece/16+1)
		if withLength {
			w.Header().Set("Content-Length", fmt.Sprint(len(text)))
		}
		_, _ = w.Write(text)
		return true
	}
}

func ignoreRange(when func(n int64) bool) misbehaviour {
	return func(n int64, _ http.ResponseWriter, r *http.Request) bool {
		if when(n) {
			r.Header.Del("Range")
		}
		return false
	}
}

func TestFinishedPiecesOutlastBadAnswers(t *testing.T) {
	for name, misbehave := range map[string]misbehaviour{
		"a page":                  page(true),
		"a page without a length": page(false),
		"no end":                  endless,
		"404":                     refuse(404, always),
		"no ranges, and a cut": func(_ int64, w http.ResponseWriter, r *http.Request) bool {
			r.Header.Del("Range")
			send(&cutter{w, piece}, r, content)
			return true
		},
		"another size, and no more": func(n int64, w http.ResponseWriter, r *http.Request) bool {
			if n == 1 {
				send(w, r, make([]byte, len(content)+1))
			}
			return n == 1 || refuse(503, always)(n, w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := leaveHalf(t)
			s.serve(misbehave)
			s.fails("the gateway")
			s.serve(nil)
			require.EqualValues(t, 4*piece, s.succeeds().Resumed)
		})
	}
}

func TestAFetchResumesThoughRangeIsIgnored(t *testing.T) {
	s := leaveHalf(t)
	s.serve(ignoreRange(func(n int64) bool { return n == 1 }))
	require.EqualValues(t, 4*piece, s.succeeds().Resumed)
	require.EqualValues(t, 2+5, s.requests.Load())

	s = leaveHalf(t)
	s.serve(ignoreRange(always))
	require.EqualValues(t, 4*piece, s.succeeds().Resumed)
}

func TestARangeAtAnotherOffsetIsNotWritten(t *testing.T) {
	s := newScene(t, func(n int64, _ http.ResponseWriter, r *http.Request) bool {
		if n == 3 {
			r.Header.Set("Range", fmt.Sprintf("bytes=0-%d", piece-1))
		}
		return false
	})
	s.options.Connections = 1
	s.succeeds()
	require.True(t, s.noted(`with the range "bytes 0-999/8500"`))
}

func TestAnotherDownloadsLedgerIsNotTrusted(t *testing.T) {
	for old, other := range map[string]string{`"version":1`: `"version":2`, key.Digest: "0", `"piece_bytes":1000`: `"piece_bytes":500`, `"size":8500`: `"size":8501`} {
		s := leaveHalf(t)
		text, err := os.ReadFile(ledgerPath(s.path()))
		require.NoError(t, err)
		require.JSONEq(t, `{"version":1,"digest":"`+key.Digest+`","size":8500,"piece_bytes":1000,"pieces":[0,1,2,3]}`, string(text))
		require.NoError(t, os.WriteFile(ledgerPath(s.path()), []byte(strings.Replace(string(text), old, other, 1)), 0o600))
		require.Zero(t, s.succeeds().Resumed, other)
		require.EqualValues(t, 1+9, s.requests.Load(), other)
	}
}

func endless(_ int64, w http.ResponseWriter, _ *http.Request) bool {
	for err := error(nil); err == nil; {
		_, err = w.Write(content[1:])
	}
	return true
}

func TestAnEndlessAnswerIsCutAtTheFilesSize(t *testing.T) {
	s := newScene(t, endless)
	s.options.Progress = func(done, _ int64) { require.LessOrEqual(t, done, key.MostBytes) }
	s.fails("past the size of the file")
}

func TestProgressIsFollowedByNoPause(t *testing.T) {
	for _, misbehave := range []misbehaviour{
		func(_ int64, w http.ResponseWriter, r *http.Request) bool {
			send(&cutter{w, 150}, r, content)
			return true
		},
		func(_ int64, _ http.ResponseWriter, r *http.Request) bool {
			var first, last int
			_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last)
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first, min(last, first+149)))
			return false
		},
	} {
		s := newScene(t, misbehave)
		s.succeeds()
		require.False(t, s.noted("trying again"))
	}
}

func TestGatewaysAreTriedInOrder(t *testing.T) {
	wrong := func(_ int64, w http.ResponseWriter, r *http.Request) bool {
		send(w, r, make([]byte, len(content)))
		return true
	}
	failsMidway := refuse(503, func(n int64) bool { return n > 5 })
	for i, misbehave := range []misbehaviour{refuse(404, always), refuse(503, always), page(true), wrong, failsMidway} {
		bad, s := newScene(t, misbehave), newScene(t, nil)
		s.options.Connections = 1
		good := s.options.Gateways[0]
		s.options.Gateways = append(bad.options.Gateways, good)
		result := s.succeeds()
		require.Same(t, good, result.From)
		require.Equal(t, i == 4, result.Resumed == 4*piece)
		require.True(t, s.noted("going on with "+good.Host))
	}
}

func TestAGatewayThatWorksIsAskedFirstFromThenOn(t *testing.T) {
	down, s, twin := newScene(t, refuse(503, always)), newScene(t, nil), key
	twin.Name = "twin.params"
	s.options.Gateways, s.options.Files = append(down.options.Gateways, s.options.Gateways...), []params.File{key, twin}
	result, err := s.run(t.Context())
	require.NoError(t, err)
	require.Equal(t, twin, result.File)
	require.EqualValues(t, 2, down.requests.Load())
}

func TestAFileThatNoGatewayHasSparesTheOthers(t *testing.T) {
	s := newScene(t, nil)
	s.options.Files = []params.File{{Name: "absent.vk", CID: "QmAbsent"}, key}
	_, err := s.run(t.Context())
	require.ErrorContains(t, err, "absent.vk")
	require.FileExists(t, s.path())
}

func TestTroubleThatCannotPassStopsAtOnce(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	proxy := newScene(t, nil)
	proxyServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) }))
	defer proxyServer.Close()
	proxyURL, _ := url.Parse(proxyServer.URL)
	circling := func(_ int64, w http.ResponseWriter, r *http.Request) bool {
		assert.Empty(t, r.Referer())
		http.Redirect(w, r, r.URL.Path, http.StatusFound)
		return true
	}
	for _, c := range []struct {
		gateway, remedy string
		proxy           *url.URL
	}{
		{untrusted.URL, "SSL_CERT_FILE", nil},
		{untrusted.URL, "user and password in HTTPS_PROXY", proxyURL},
		{proxy.serve(nil), "user and password in HTTPS_PROXY", proxyURL},
		{strings.Replace(proxy.serve(nil), "http", "https", 1), "does not speak TLS", nil},
		{proxy.serve(refuse(403, always)), "password or token", nil},
		{proxy.serve(circling) + "?token=secret", "redirects without end", nil},
	} {
		s := sceneAt(t, t.TempDir(), c.gateway)
		s.limits.proxy = http.ProxyURL(c.proxy)
		_, err := s.run(t.Context())
		require.ErrorIs(t, err, ErrRefused)
		require.ErrorContains(t, err, c.remedy)
		require.False(t, s.noted("trying again"), c.remedy)
	}

	_, kind := lasting(&net.OpError{Err: &net.DNSError{IsNotFound: true}})
	require.ErrorIs(t, kind, ErrRefused)
	_, kind = lasting(&net.OpError{Err: &net.DNSError{IsTimeout: true}})
	require.NoError(t, kind)
}

// A bit that a disk loses leaves the file's times as they were, and so its stamp.
func TestReplaceFindsDamageThatAStampHides(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	s := newScene(t, refuse(404, always))
	require.NoError(t, os.WriteFile(s.path(), nil, 0o600))
	require.NoError(t, os.Truncate(s.path(), 256<<20))
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(s.path(), &stat))
	name := sha256.Sum256([]byte(s.path()))
	stamp := filepath.Join(os.Getenv("XDG_CACHE_HOME"), "kiln", "checked-keys", fmt.Sprintf("%x.json", name[:16]))
	require.NoError(t, os.MkdirAll(filepath.Dir(stamp), 0o700))
	require.NoError(t, os.WriteFile(stamp, fmt.Appendf(nil, `{"version":1,"path":%q,"inode":%d,"size":%d,"modified_ns":%d,"changed_ns":%d,"digest":%q}`+"\n",
		s.path(), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), key.Digest), 0o600))
	_, err := s.run(t.Context())
	require.NoError(t, err, "the stamp vouches for it")

	s.serve(nil)
	s.options.Replace = true
	require.NotNil(t, s.succeeds().From)
	require.NoFileExists(t, stamp)
}
