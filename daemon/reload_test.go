package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// goReload calls Reload, and returns a function that waits for its error.
func (d *testDaemon) goReload(ctx context.Context) func() error {
	done := make(chan error, 1)
	go func() { done <- errorOf(d.client.Reload(ctx, new(pb.ReloadRequest))) }()
	return func() error { return <-done }
}

func (d *testDaemon) workersPerDevice() int { return d.fake.engine.Load().env.Config.WorkersPerDevice }

func TestAReloadChangesBothHalvesSettingsAndLosesNoCall(t *testing.T) {
	d := startSupervised(t, nil)
	d.configure(t, "limits.max_queued_jobs = 1")
	require.NoError(t, d.goReload(t.Context())())
	first, second := d.goExpectProof(t, request(fil.PoRep, "", nil)), d.goExpectProof(t, request(fil.PoRep, "", nil))
	d.waitForWaitingCalls(t, fil.PoRep, 1)
	d.waitForRuns(t, 1)

	d.configure(t, "gpus.gpu_workers_per_device = 3")
	d.fake.crash()
	d.waitForRuns(t, 2)
	assert.Equal(t, 2, d.workersPerDevice(), "a restart reads no file")
	require.NoError(t, d.goReload(t.Context())())
	assert.Equal(t, 3, d.workersPerDevice())
	d.waitForRuns(t, 4)
	close(d.fake.finish)
	first()
	second()
	d.assertSamples(t, `kiln_reloads_total{result="done"} 2`, "kiln_prover_restarts_total 1", "kiln_clients 1")
}

func TestAReloadLetsRunningPoStsFinish(t *testing.T) {
	d := startSupervised(t, map[string]string{"daemon.drain_timeout": "1h"})
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.waitForRuns(t, 1)
	reloaded := d.goReload(t.Context())
	d.waitForLog(t, "the new prover takes over")
	assert.ErrorContains(t, d.goReload(t.Context())(), "another reload is under way")
	close(d.fake.finish)
	expect()
	require.NoError(t, reloaded())
	assert.EqualValues(t, 1, d.fake.runs.Load())
}

func TestAReloadThatIsWrongOnItsFaceLeavesTheProverRunning(t *testing.T) {
	d := startSupervised(t, nil)
	d.waitForState(t, ready)
	for text, want := range map[string]string{
		"[gpus]\ndevice = 1":          "line 2",
		"logging.format = 'json'":     "logging.format has changed, which takes a restart",
		"srs.preload = ['wpost-32g']": "the key for wpost-32g: .*no such file",
	} {
		d.configure(t, text)
		assert.Regexp(t, "the old binary and settings go on: .*"+want, d.goReload(t.Context())())
	}
	d.configure(t, "")
	d.fake.setStatus(engine.Status{Keys: []engine.KeyStatus{{Name: "snap-32g"}}})
	assert.ErrorContains(t, d.goReload(t.Context())(), "kiln evict snap-32g")
	require.NoError(t, os.Remove(d.file))
	assert.ErrorContains(t, d.goReload(t.Context())(), d.file)
	assert.EqualValues(t, 1, d.fake.opens.Load())
	d.assertSamples(t, `kiln_reloads_total{result="failed"} 5`, "kiln_prover_restarts_total 0")
}

// SIGHUP has no caller that could give up, and every later reload would be refused.
func TestAReloadWhoseKeysHangEnds(t *testing.T) {
	h, releases := inProcess(newFakeProver().open), 0
	sound := h.program
	h.limits.Check, h.program = time.Millisecond, func(log, other io.Writer) (supervisor.Program, error) {
		if releases++; releases == 1 {
			return sound(log, other)
		}
		return supervisor.InProcess(func(conn net.Conn) error { return errorOf(io.Copy(io.Discard, conn)) }), nil
	}
	d := start(t, nil, h)
	eventually(t, func() bool { return d.provers.State().Ready })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	assert.ErrorContains(t, d.goReload(ctx)(), "had not checked its keys after 1ms")
	assert.Equal(t, ready, d.currentState())
}

func TestAProverThatDoesNotOpenIsRolledBack(t *testing.T) {
	d := startSupervised(t, nil)
	expect := d.goExpectProof(t, request(fil.PoRep, "", nil))
	d.waitForRuns(t, 1)
	d.fake.openError.Store(new(func(env child.Environment) error {
		if env.Config.WorkersPerDevice == 3 {
			return errors.New("no room for three")
		}
		return nil
	}))
	d.configure(t, "gpus.gpu_workers_per_device = 3\nlimits.max_queued_jobs = 1")
	require.ErrorContains(t, d.goReload(t.Context())(), "no room for three")
	d.waitForRuns(t, 2)
	assert.Equal(t, []int{2, 64}, []int{d.workersPerDevice(), d.settings().MaxJobs})
	close(d.fake.finish)
	expect()
}

func TestAProverOnTrialFailsNoJob(t *testing.T) {
	circuit := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	d := startSupervised(t, map[string]string{"srs.param_cache": developmentKeyDir(t, circuit), "srs.allow_unpublished_keys": "true"})
	d.waitForState(t, ready)
	close(d.fake.finish)
	d.configure(t, "srs.plain_keys = true\nsrs.preload = ['wpost-2k']") // so the fake fails every job
	for trial, end := range []func(context.CancelFunc){
		func(context.CancelFunc) { d.fake.warm <- fmt.Errorf("%w: the disk has gone", engine.ErrBadKey) },
		func(context.CancelFunc) { d.fake.crash() },
		func(interrupt context.CancelFunc) { interrupt() },
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		reloaded := d.goReload(ctx)
		eventually(t, func() bool { return d.fake.preloads.Load() == int64(trial+1) })
		expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
		eventually(t, func() bool { return d.fake.failures.Load() == int64(trial+1) })
		end(interrupt)
		require.Error(t, reloaded())
		expect()
		interrupt()
		eventually(t, func() bool { return !d.reloading.Load() })
	}
	d.assertSamples(t, "cuzk_proofs_failed_total 0", "kiln_prover_restarts_total 0")
}

func TestAReloadMendsADaemonThatIsDown(t *testing.T) {
	d := startSupervised(t, nil)
	d.waitForState(t, ready)
	close(d.fake.finish)
	d.fake.breakCards()
	d.waitForState(t, down)
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.fake.openError.Store(new(func(env child.Environment) error {
		if env.Config.WorkersPerDevice == 2 {
			return engine.ErrNoDevice
		}
		return nil
	}))
	d.configure(t, "gpus.gpu_workers_per_device = 1")
	require.NoError(t, d.goReload(t.Context())())
	expect()
}

func TestAConfigFromAPipeIsReadOnce(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	fmt.Fprint(writer, "limits.max_queued_jobs = 1")
	require.NoError(t, writer.Close())
	from, err := newSource(Options{ConfigFile: fmt.Sprint("/dev/fd/", reader.Fd())})
	require.NoError(t, err)
	again, err := from.again()
	require.NoError(t, err)
	assert.Equal(t, "limits.max_queued_jobs = 1", string(again.Text))
}
