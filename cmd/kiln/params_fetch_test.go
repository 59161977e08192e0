package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/blake2b"

	"github.com/kilnzk/kiln/cmd/kiln/internal/fetch"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
)

// loopbackGateway serves one text for every CID, and makes itself the default gateway, so that
// no command of the test can reach another.
func loopbackGateway(t *testing.T, text string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }))
	t.Cleanup(server.Close)
	t.Setenv(params.GatewayVariable, server.URL+"/ipfs/")
	return server.URL
}

func TestFetchListsTheChosenFiles(t *testing.T) {
	gateway, dir := loopbackGateway(t, ""), filepath.Join(t.TempDir(), "keys")
	files := execute(t, "params fetch --dry-run --json --params %s", dir).succeeds().json()["files"].([]any)
	require.Len(t, files, 20+4+1, "all that a node wants")
	require.Subset(t, files[20], map[string]any{"path": filepath.Join(dir, fil.Circuit{Kind: fil.WinningPoSt, Size: fil.Size32GiB}.ParamsFile())})
	require.Subset(t, files[24], map[string]any{"url": gateway + "/ipfs/" + params.SRSCID})

	withPassword := strings.Replace(gateway, "//", "//secret:secret@", 1)
	e := execute(t, "params fetch --dry-run -t snap,wpost -t snap --sector-size 2KiB,8MiB --params %s --gateway %s/x?token=secret", dir, withPassword).succeeds()
	require.Contains(t, e.stdout, "8 files would be")
	require.Contains(t, e.stdout, "/x/Qm")
	require.NotContains(t, e.stdout, "secret")
	require.NoDirExists(t, dir)

	execute(t, "params fetch --params %s --gateway 127.0.0.1", dir).fails(exitUsage, "--gateway: not an http")
	execute(t, "params fetch --params %s --connections 65", dir).fails(exitUsage, "at most 64")
}

func TestFetchKeepsOutWrongBytesAndSparesOtherKeys(t *testing.T) {
	k := newKeyFolder(t)
	loopbackGateway(t, strings.Repeat("x", len(smallestKey.verifying)))
	empty := t.TempDir()
	execute(t, "params fetch -t wpost --sector-size 2KiB --params %s", empty).fails(exitFailed, "lack the published digest", "--gateway")
	left, _ := os.ReadDir(empty)
	require.Empty(t, left)

	execute(t, "params fetch -t wpost --sector-size 2KiB --params %s", k.dir).fails(exitFailed, k.verifying, "--replace")
	execute(t, "params fetch -t wpost --sector-size 2KiB --params %s --replace", k.dir).fails(exitFailed, "discarded")
	require.Equal(t, smallestKey.verifying, contents(t, k.verifying))
}

func TestFetchPrintsNoToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "secret", r.URL.Query().Get("token"))
		http.NotFound(w, r)
	}))
	defer server.Close()
	gateway := strings.Replace(server.URL, "//", "//secret@", 1) + "/ipfs/?token=secret"
	e := execute(t, "params fetch --params %s --sector-size 2KiB --gateway %s", t.TempDir(), gateway).fails(exitFailed, "404", server.URL+"/ipfs/Qm")
	require.NotContains(t, e.stdout+e.stderr, "secret")
}

func TestFetchReportsEachFile(t *testing.T) {
	gateway, err := fetch.ParseGateway(loopbackGateway(t, "a key"))
	require.NoError(t, err)
	files := []params.File{{Name: "a.vk", CID: "QmA", LeastBytes: 5, MostBytes: 5, Digest: fmt.Sprintf("%x", blake2b.Sum512([]byte("a key")))[:32]}}
	c := paramsFetchCommand{keyLocation: keyLocation{dir: t.TempDir()}, connections: 2}
	for _, state := range []string{"fetched", "present"} {
		var out bytes.Buffer
		cmd := new(cobra.Command)
		cmd.SetContext(t.Context())
		cmd.SetOut(&out)
		require.NoError(t, c.fetch(cmd, []*url.URL{gateway}, files))
		require.Equal(t, state+"        5 B  a.vk\n1 file with the published digest in "+c.dir+"\n", out.String())
	}
}

func TestCommandsNameTheDaemonsOtherKeyFolder(t *testing.T) {
	daemons, nodes := newKeyFolder(t).dir, t.TempDir()
	file := writeTemp(t, fmt.Appendf(nil, "[srs]\nparam_cache = %q\n", daemons))
	for dir, warns := range map[string]bool{nodes: true, daemons + "/.": false} {
		var stderr bytes.Buffer
		cmd := new(cobra.Command)
		cmd.SetErr(&stderr)
		t.Setenv(params.DirVariable, dir)
		require.Equal(t, dir, usualKeys(cmd, file).dir)
		require.Equal(t, warns, strings.Contains(stderr.String(), "the daemon reads "+daemons))
	}
	t.Setenv(params.DirVariable, nodes)
	execute(t, "verify %s --proof %s --config %s", postInput(t, 1), writeTemp(t, make([]byte, 192)), file).fails(exitFailed, "proof")
	execute(t, "params derive --sector-size 2KiB -t wpost,snap -c %s", file).fails(exitFailed, daemons, "empty-sector-update")
	execute(t, "params derive --sector-size 2KiB -c %s --out x", file).fails(exitUsage, "one type")
}
