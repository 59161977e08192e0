package daemon

import (
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
)

var useFUSE = flag.Bool("fuse", false, "mount a key folder that hangs, which takes root")

// hungMount returns a folder on which every call hangs, until mend puts an empty one in its place.
// It is a FUSE mount that nobody serves. Without -fuse, the host's provers are silent in its stead.
func hungMount(t *testing.T, h *host) (dir string, mend func()) {
	dir = t.TempDir()
	if !*useFUSE {
		var mended atomic.Bool
		sound := h.program
		h.program = func(log, other io.Writer) (supervisor.Program, error) {
			program, err := sound(log, other)
			return supervisor.InProcess(func(conn net.Conn) error {
				if mended.Load() {
					return program.(supervisor.InProcess)(conn)
				}
				return errorOf(io.Copy(io.Discard, conn))
			}), err
		}
		return dir, func() { mended.Store(true) }
	}
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) }) // which ends the calls that hang
	require.NoError(t, unix.Mount("hung", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", fd)))
	mend = sync.OnceFunc(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	t.Cleanup(mend)
	return dir, mend
}

func TestTheFrontsPlanOwesNothingToTheKeyFolder(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, fil.Circuit{Kind: fil.WinningPoSt, Size: fil.Size32GiB}.ParamsFile()), nil, 0o600))
	t.Setenv(params.DirVariable, dir)
	plan, err := child.Plan(link.Setup{})
	require.NoError(t, err)
	assert.Empty(t, plan.Preloads)
	assert.Equal(t, dir, plan.KeyDir)

	t.Setenv(params.DirVariable, "")
	plan, err = child.Plan(link.Setup{})
	require.NoError(t, err)
	assert.Contains(t, plan.KeyDir, " or ", "only a look decides between the usual two")
}

func TestAKeyFolderThatHangsAtTheStartSendsCallsToTheFallback(t *testing.T) {
	for _, preload := range []string{"none", "wpost-32g"} {
		healthy := startSupervised(t, map[string]string{"daemon.listen": filepath.Join(t.TempDir(), "a")})
		close(healthy.fake.finish)
		healthy.fake.warm <- nil
		h := inProcess(newFakeProver().open)
		h.restarts, h.limits.Outage = true, 10*time.Millisecond
		dir, _ := hungMount(t, &h)
		d := start(t, map[string]string{
			"srs.param_cache": dir, "srs.preload": preload, "daemon.fallback": healthy.address, "srs.allow_unpublished_keys": "true",
		}, h)
		d.goExpectProof(t, request(fil.PoRep, "", nil))()
		assert.NoError(t, errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "wpost-32g"})))
		d.waitForLog(t, "WARN.*key folder.*"+regexp.QuoteMeta(dir))
		<-d.provers.Settled() // or systemd would hold back the node
	}
}

func TestCallsOutlastAKeyFolderThatHangsAtTheStart(t *testing.T) {
	fake := newFakeProver()
	close(fake.finish)
	h := inProcess(fake.open)
	h.restarts, h.limits.Open = true, 200*time.Millisecond
	dir, mend := hungMount(t, &h)
	d := start(t, map[string]string{"srs.param_cache": dir}, h)
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.waitForLog(t, "starting another.*key folder.*"+regexp.QuoteMeta(dir))
	mend()
	expect()
}
