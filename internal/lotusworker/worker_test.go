package lotusworker

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

func TestEveryCallNeedsAnAdminsToken(t *testing.T) {
	s := newSite(t)
	s.serving()
	for _, token := range []string{"a-strangers-secret", "a-readers-secret", " "} {
		for _, task := range tasks {
			for _, method := range []string{"Version", "Session", task.method} {
				caller := s.caller(task.name, callerToken)
				caller.token = token
				assert.ErrorIs(t, caller.call(t.Context(), nil, method), errRefused)
			}
		}
	}
}

func TestMalformedCalls(t *testing.T) {
	s := newSite(t)
	s.serving()
	assert.ErrorContains(t, s.call("porep", nil, "SealPreCommit1"), `does not serve "Filecoin.SealPreCommit1"`)
	assert.ErrorContains(t, s.call("porep", nil, "GenerateWinningPoSt"), "does not serve")
	assert.ErrorContains(t, s.call("porep", nil, "SealCommit2", 1), "takes 2 parameters, not 1")
	assert.ErrorContains(t, s.call("porep", nil, "SealCommit2", sectorRef{}, "?"), "parameter 2 of Filecoin.SealCommit2")
	assert.ErrorContains(t, s.call("snap", nil, "ProveReplicaUpdate2", sectorRef{ProofType: 99}, nil, nil, nil, nil), "99")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.config.Listen+"/winning-post/rpc/v0", strings.NewReader(strings.Repeat(" ", 1<<20+1)))
	require.NoError(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + callerToken}, "Expect": {"100-continue"}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusBadRequest, response.StatusCode)
	assert.Contains(t, s.logged(), "the limit is 1048576")
}

func TestAMissingKeyWithdrawsOnlyItsTask(t *testing.T) {
	s := newSite(t)
	s.keys[filecoin.WindowPoSt] = errors.New("no such key file")
	s.start()
	s.sessionOf("winning-post")
	s.sessionOf("snap")
	s.refusal("window-post", "no such key file")
	assert.Equal(t, 1, strings.Count(s.logged(), "no such key file"))
	s.with(func() { assert.Zero(t, s.connects["window-post"]); clear(s.keys) })
	s.sessionOf("window-post")

	s.with(func() {
		s.onProve = func(context.Context) error {
			s.with(func() { s.keys[filecoin.WindowPoSt] = engine.ErrBadKey })
			return engine.ErrBadKey
		}
	})
	_, _, err := s.windowPoSt(1)
	assertHandedOver(t, err)
	s.refusal("window-post", engine.ErrBadKey.Error())
	assert.NoError(t, s.call("winning-post", nil, "Session"))
}

func TestSessions(t *testing.T) {
	s := newSite(t)
	stop := s.serving()
	seal, window := s.sessionOf("porep"), s.sessionOf("window-post")

	stop()
	stop = s.serving()
	assert.Equal(t, []uuid.UUID{seal, window}, []uuid.UUID{s.sessionOf("porep"), s.sessionOf("window-post")}, "a quick restart goes unnoticed")

	s.with(func() { s.notReady = errors.New("no card") })
	s.refusal("porep", "no card")
	s.refusal("window-post", "no card")
	s.with(func() {
		for session, stats := range s.workers {
			s.workers[session] = workerStats{Info: stats.Info}
		}
		s.notReady = nil
	})
	assert.Equal(t, seal, s.sessionOf("porep"))
	require.Equal(t, window, s.sessionOf("window-post"), "Lotus panics if it drops a worker that a PoSt has yet to try")
	s.with(func() {
		clear(s.connects)
		s.workers[window] = workerStats{Info: s.workers[window].Info, Enabled: true}
	})
	s.await("a new worker, which alone wakes a WindowPoSt that waits", func() bool { return s.connects["wake-up"] > 0 })

	stop()
	s.with(func() { s.workers[window] = workerStats{Info: s.workers[window].Info} })
	s.serving()
	assert.Equal(t, window, s.sessionOf("window-post"), "nor may a slow restart drop it")

	s.with(func() { s.session = uuid.New(); clear(s.workers); clear(s.connects) })
	s.await("all tasks to join the restarted miner", func() bool {
		delete(s.connects, "wake-up")
		return len(s.connects) == len(tasks)
	})
}

func TestALostHeartbeatIsFollowedByAWakeUpThatTakesNoWork(t *testing.T) {
	s := newSite(t)
	s.timing.missed = 0
	s.serving()
	require.Eventually(t, func() (woken bool) {
		assert.NoError(t, s.call("window-post", nil, "Session"))
		s.with(func() { woken = s.connects["wake-up"] > 0 })
		return woken
	}, time.Minute, time.Millisecond)
	var info workerInfo
	var first, second uuid.UUID
	require.NoError(t, errors.Join(s.call("wake-up", &info, "Info"), s.call("wake-up", &first, "Session"), s.call("wake-up", &second, "Session")))
	assert.NotEqual(t, first, second, "so Lotus drops it")
	assert.False(t, info.IgnoreResources)
	for sealProof := range abi.SealProofInfos {
		assert.Greater(t, info.Resources.Resources["post/v0/windowproof"][sealProof].MinMemory, info.Resources.MemPhysical)
	}
}

func TestAHostThatReachesNoSectorsTakesNoPoSt(t *testing.T) {
	s := newSite(t)
	s.stores = map[string]string{"main": "http://" + unusedAddress(t)}
	s.start()
	s.sessionOf("porep")
	s.awaitLog("can reach none of the 1 storage paths")
	assert.Error(t, s.call("window-post", nil, "Session"))
}

func TestStarting(t *testing.T) {
	s := newSite(t)
	s.away = true
	s.start()
	s.awaitLog("waiting for lotus-miner")
	s.with(func() { s.away = false })
	s.sessionOf("porep")

	second := s.config
	assert.ErrorContains(t, run(t.Context(), second, s.timing), "choose another address with --listen")
	second.Listen = ":0"
	assert.ErrorContains(t, run(t.Context(), second, s.timing), "another worker is using")
	second.FindMiner = func() (Endpoint, error) { return ParseEndpoint("a-strangers-secret:" + s.server.URL) }
	err := run(t.Context(), second, s.timing)
	assert.ErrorContains(t, err, "does not take the token")
	assert.NotContains(t, err.Error(), "secret")
}

func TestParseEndpoint(t *testing.T) {
	for address, want := range map[string]string{
		"/ip4/127.0.0.1/tcp/2345/http":                  "http://127.0.0.1:2345",
		"/ip4/127.0.0.1/tcp/2345/http\r\n":              "http://127.0.0.1:2345",
		"/ip6/::1/tcp/2345/ws":                          "http://[::1]:2345",
		"/dns/localhost/tcp/443/wss":                    "https://localhost:443",
		"/ip4/127.0.0.1/tcp/1,other:/ip4/0.0.0.0/tcp/2": "http://127.0.0.1:1",
		"ws://localhost:2345":                           "http://localhost:2345",
		"https://localhost/miner/rpc/v0":                "https://localhost/miner",
	} {
		got, err := ParseEndpoint("secret:" + address)
		require.NoError(t, err, address)
		assert.Equal(t, []string{want, "secret"}, []string{got.String(), got.token})
	}
	for _, info := range []string{
		"secret", "secret:", ":/ip4/127.0.0.1/tcp/1", "/ip6/::1/tcp/1", "http://localhost:1", "secret:localhost:1", "secret:/ip4/127.0.0.1/udp/1", "x:secret:%",
	} {
		_, err := ParseEndpoint(info)
		require.Error(t, err, info)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestFindMiner(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"MINER_API_INFO", "STORAGE_API_INFO", "LOTUS_MINER_PATH", "LOTUS_STORAGE_PATH"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	found := func(repo string) string {
		at, err := FindMiner(repo)
		if err != nil {
			return err.Error()
		}
		return at.token + " " + at.String()
	}
	assert.Contains(t, found(""), "set MINER_API_INFO")

	repo := filepath.Join(home, ".lotusminer")
	require.NoError(t, os.Mkdir(repo, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(repo, "token"), []byte("a\n"), 0o600))
	_, err := FindMiner("")
	assert.ErrorIs(t, err, errMinerStopped)
	require.NoError(t, os.WriteFile(filepath.Join(repo, "api"), []byte("/ip4/127.0.0.1/tcp/1/http"), 0o600))
	assert.Equal(t, "a http://127.0.0.1:1", found(""))

	t.Setenv("LOTUS_MINER_PATH", home)
	assert.Contains(t, found(""), "no lotus-miner was found")
	assert.Equal(t, "a http://127.0.0.1:1", found(repo))
	t.Setenv("MINER_API_INFO", "MINER_API_INFO=b:/ip4/127.0.0.1/tcp/2/http")
	assert.Equal(t, "b http://127.0.0.1:2", found(repo))
}

// Nothing is dialled here.
func TestAStoreOnLoopbackIsOnTheMinersHost(t *testing.T) {
	for _, c := range []struct{ miner, declared, want string }{
		{"http://miner.invalid:2345", "http://127.0.0.1:2345/remote", "http://miner.invalid:2345/remote"},
		{"http://miner.invalid:2345", "http://0.0.0.0:3456/remote", "http://miner.invalid:3456/remote"},
		{"http://miner.invalid:2345", "http://store.invalid:3456/remote", "http://store.invalid:3456/remote"},
		{"http://localhost:2345", "http://127.0.0.2:3456/remote", "http://127.0.0.2:3456/remote"},
	} {
		at, err := ParseEndpoint("token:" + c.miner)
		require.NoError(t, err)
		got, err := newMiner(at).storeURL(c.declared)
		require.NoError(t, err)
		assert.Equal(t, c.want, got.String())
	}
}
