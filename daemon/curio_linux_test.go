package daemon

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
)

// fullVariable makes TestCurioLosesNothing run at full length, with real proofs unless its value
// is "stand-in", and TestAHundredLargeRequestsWaitWithinTheBudget run at all.
const fullVariable = "KILN_DAEMON_FULL"

// A curio calls as Curio does: over one connection with grpc-go's defaults, for which it does not
// wait, with five tries at a WindowPoSt and one at a WinningPoSt, and no pause between them.
type curio struct {
	*spawned
	// next returns a request, and the check of its proof.
	next                      func(kind fil.Kind, serial uint64) (*pb.SubmitProofRequest, func([]byte) error)
	serial                    atomic.Uint64
	proved, failedTries, lost [fil.WinningPoSt + 1]atomic.Int64
}

func (c *curio) prove(t *testing.T, kind fil.Kind) {
	req, check := c.next(kind, c.serial.Add(1))
	for range map[fil.Kind]int{fil.WindowPoSt: 5, fil.WinningPoSt: 1}[kind] {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
		resp, err := c.client.Prove(ctx, &pb.ProveRequest{Submit: req})
		cancel()
		if resp.GetResult().GetStatus() == pb.AwaitProofResponse_COMPLETED {
			assert.NoError(t, check(resp.GetResult().GetProof()))
			c.proved[kind].Add(1)
			return
		}
		t.Logf("a try at a %v failed: %v %s", kind, err, resp.GetResult().GetErrorMessage())
		c.failedTries[kind].Add(1)
	}
	c.lost[kind].Add(1)
}

// through makes some of each PoSt, and brings trouble on the prover while it has one of them.
func (c *curio) through(t *testing.T, each int, trouble func(prover int)) {
	t.Helper()
	prover := c.prover(t)
	c.write(t, holdName, fmt.Sprint(prover))
	var calls sync.WaitGroup
	defer calls.Wait()
	defer os.Remove(c.path(holdName))
	for range each {
		calls.Go(func() { c.prove(t, fil.WindowPoSt) })
		calls.Go(func() { c.prove(t, fil.WinningPoSt) })
	}
	c.waitFor(t, func(s *pb.GetStatusResponse) bool {
		return slices.ContainsFunc(s.GetQueues(), func(q *pb.QueueStatus) bool { return q.GetInProgress() > 0 })
	})
	trouble(prover)
}

func fakeRequests(kind fil.Kind, serial uint64) (*pb.SubmitProofRequest, func([]byte) error) {
	req := request(kind, "all partitions have one id", fmt.Append(nil, serial))
	return req, func(proof []byte) error {
		if !slices.Equal(proof, fakeProof(req)) {
			return errors.New("another request's proof")
		}
		return nil
	}
}

// realRequests also returns the settings with which a daemon proves them.
func realRequests(t *testing.T) (func(fil.Kind, uint64) (*pb.SubmitProofRequest, func([]byte) error), []string) {
	dir := developmentKeyDir(t, fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}, fil.Circuit{Kind: fil.WinningPoSt, Size: fil.Size2KiB})
	verifier, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	return func(kind fil.Kind, serial uint64) (*pb.SubmitProofRequest, func([]byte) error) {
		spec := simulate.Spec{Proof: fil.Circuit{Kind: kind, Size: fil.Size2KiB}.Usual(), MinerID: 1000, SectorNumber: 2 * serial}
		req, task := simulated(t, "all partitions have one id", spec)
		return req, func(proof []byte) error { return errorOf(verifier.Verify(t.Context(), task, proof)) }
	}, []string{fmt.Sprintf("srs.param_cache = %q", dir), "srs.allow_unpublished_keys = true", "srs.preload = ['wpost-2k', 'winning-2k']"}
}

func TestCurioLosesNothing(t *testing.T) {
	t.Parallel()
	full := os.Getenv(fullVariable) != ""
	inEarnest := full && os.Getenv(fullVariable) != "stand-in"
	c, each, kills, upgrades := &curio{next: fakeRequests}, 2, 3, 2
	settings := []string{fmt.Sprintf("srs.param_cache = %q", t.TempDir()), "srs.allow_unpublished_keys = true"}
	if inEarnest {
		c.next, settings = realRequests(t)
	}
	if full {
		each, kills, upgrades = 6, 20, 10
	}
	start := func() *spawned {
		d := install(t, append(settings, "daemon.drain_timeout = 0")...) // so that a reload waits for no held job
		if inEarnest {
			d.write(t, realName, "")
		}
		d.start(t, nil)
		return d
	}
	c.spawned = start()
	c.prover(t)

	random := rand.New(rand.NewPCG(1, 1))
	var troubles []func(prover int)
	for range kills {
		troubles = append(troubles, func(prover int) { require.NoError(t, syscall.Kill(prover, syscall.SIGKILL)) })
	}
	for n := range upgrades {
		troubles = append(troubles, func(int) {
			c.installRelease(t, fmt.Sprint(n))
			require.NoError(t, c.reload(t))
			assert.Equal(t, fmt.Sprint(n), c.release(t))
		})
	}
	if full { // the short form has a test of its own, with a shorter limit
		troubles = append(troubles, func(prover int) { c.freeze(t, prover) })
	}
	random.Shuffle(len(troubles), func(i, j int) { troubles[i], troubles[j] = troubles[j], troubles[i] })
	for i, trouble := range troubles {
		if i == len(troubles)/2 {
			c.configure(t, "limits.max_queued_jobs = 1")
			c.through(t, each, func(int) { require.NoError(t, c.reload(t)) })
		}
		c.through(t, each, trouble)
	}
	c.through(t, each, func(int) { c.upgradeToBrokenBinaries(t) })

	other := start()
	other.prover(t)
	c.installRelease(t, "covered")
	c.configure(t, fmt.Sprintf("daemon.fallback = %q", other.path("k")))
	require.NoError(t, c.reload(t))
	restarts := c.status(t).GetDaemon().GetRestarts()
	c.through(t, each, func(int) {
		c.write(t, noCardsName, "")
		c.waitFor(t, func(s *pb.GetStatusResponse) bool { return s.GetDaemon().GetState() == string(covered) })
	})
	assert.Positive(t, other.status(t).GetTotalProofsCompleted())

	for _, kind := range []fil.Kind{fil.WindowPoSt, fil.WinningPoSt} {
		t.Logf("%v: %d proved, %d lost, %d failed tries", kind, c.proved[kind].Load(), c.lost[kind].Load(), c.failedTries[kind].Load())
		assert.EqualValues(t, each*(len(troubles)+3), c.proved[kind].Load())
		assert.Zero(t, c.failedTries[kind].Load())
	}
	t.Logf("%d restarts before the cards failed, %d reloads, %d proofs by the fallback",
		restarts, strings.Count(c.logged.String(), "msg=reloaded"), other.status(t).GetTotalProofsCompleted())
	assert.GreaterOrEqual(t, restarts, uint64(kills))
	clients := c.status(t).GetDaemon().GetClients()
	assert.EqualValues(t, c.serial.Load(), clients[0].GetCalls(), "every call was made on the first connection")
}

// freeze stops a prover, and returns when the daemon has replaced it.
func (d *spawned) freeze(t *testing.T, prover int) {
	require.NoError(t, syscall.Kill(prover, syscall.SIGSTOP))
	status := d.waitFor(t, func(s *pb.GetStatusResponse) bool {
		pid := int(s.GetDaemon().GetProverPid())
		return pid != 0 && pid != prover
	})
	assert.Contains(t, status.GetDaemon().GetLastRestartReason(), "it did not answer")
	assert.True(t, hasEnded(prover), "before the next opened the cards")
}

func (d *spawned) upgradeToBrokenBinaries(t *testing.T) {
	before := d.release(t)
	d.write(t, "kiln", "\x7fELF and no more")
	assert.ErrorContains(t, d.reload(t), "exec format error")
	d.write(t, "kiln", "#!/bin/sh\necho 'version GLIBC_9 not found' >&2\nexit 127\n")
	assert.ErrorContains(t, d.reload(t), "exit status 127: version GLIBC_9 not found")
	d.installRelease(t, "without-kernels") // which shows only once it has the cards
	assert.ErrorContains(t, d.reload(t), "no card passed its test")
	assert.Equal(t, before, d.release(t), "whose file is gone")
}

func TestCurioLosesNothingToAFrozenProver(t *testing.T) {
	t.Parallel()
	c := &curio{next: fakeRequests, spawned: install(t)}
	c.start(t, func(front *exec.Cmd) { front.Env = append(front.Env, "KILN_TEST_FROZEN=3s") })
	c.through(t, 2, func(prover int) { c.freeze(t, prover) })
	assert.Zero(t, c.failedTries[fil.WindowPoSt].Load()+c.failedTries[fil.WinningPoSt].Load())
}
