package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/testhook"
)

func (d *testDaemon) waitForRestarts(t *testing.T, n uint64) {
	t.Helper()
	eventually(t, func() bool { state := d.provers.State(); return state.Restarts == n && state.PID != 0 })
}

func TestJobsOutliveTheirProver(t *testing.T) {
	d := startSupervised(t, nil)
	submitted := request(fil.PoRep, "", []byte("c1"))
	id := d.mustSubmit(t, submitted)
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", []byte("vanilla")))
	d.waitForRuns(t, 2)
	d.fake.crash()
	d.waitForRuns(t, 4)
	d.assertHealth(t, serving, http.StatusOK)

	close(d.fake.finish)
	expect()
	assert.Equal(t, fakeProof(submitted), d.await(t, id).GetProof())
	d.assertSamples(t, "kiln_prover_restarts_total 1", "kiln_prover_up 1", "cuzk_proofs_failed_total 0")
	resp, err := d.client.GetStatus(t.Context(), &pb.GetStatusRequest{Daemon: true})
	require.NoError(t, err)
	assert.EqualValues(t, 1, resp.GetDaemon().GetRestarts())
	assert.NotEmpty(t, resp.GetDaemon().GetLastRestartReason())
	require.Len(t, resp.GetDaemon().GetClients(), 1)
	assert.EqualValues(t, 2, resp.GetDaemon().GetClients()[0].GetCalls())
}

func TestANewProverMakesAWinningPoStBeforeItLoadsALargeKey(t *testing.T) {
	d := startSupervised(t, map[string]string{"srs.preload": "porep-32g,winning-32g"})
	d.mustSubmit(t, request(fil.PoRep, "", nil))
	d.mustSubmit(t, request(fil.WindowPoSt, "", nil))
	winning := d.mustSubmit(t, request(fil.WinningPoSt, "", nil))
	eventually(t, func() bool { return d.jobs.Find(winning).Started() && d.fake.preloads.Load() == 1 })
	assert.EqualValues(t, 1, d.fake.runs.Load())
	d.fake.warm <- nil
	d.waitForRuns(t, 3) // while the seal key loads
}

func TestARequestThatKillsTheProverFailsAlone(t *testing.T) {
	for _, kind := range []fil.Kind{fil.PoRep, fil.WindowPoSt, fil.WinningPoSt} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			d := startSupervised(t, nil)
			var proofs []func()
			for i := range 8 {
				proofs = append(proofs, d.goExpectProof(t, request(fil.Kinds()[i%4], "", []byte{byte(i)})))
			}
			d.waitForRuns(t, 8)
			poisoned := d.goProve(t.Context(), request(kind, "", []byte("poison")))
			eventually(t, func() bool { return d.provers.State().Restarts >= 2 }) // so all are suspects
			close(d.fake.finish)
			for _, expect := range proofs {
				expect()
			}
			result, err := poisoned()
			require.NoError(t, err)
			assert.Equal(t, pb.AwaitProofResponse_FAILED, result.GetStatus())
			assert.Contains(t, result.GetErrorMessage(), "the request keeps ending the prover")
			d.assertSamples(t, `kiln_job_failures_total{cause="prover_crash"} 1`, "cuzk_proofs_failed_total 1")
			d.goExpectProof(t, request(kind, "", nil))()
		})
	}
}

func TestAPreloadThatKillsTheProverCostsNoJob(t *testing.T) {
	for kind, deaths := range map[fil.Kind]int64{fil.PoRep: 5, fil.WindowPoSt: 2} {
		t.Run(kind.String(), func(t *testing.T) {
			d := startSupervised(t, nil)
			expect := d.goExpectProof(t, request(kind, "", nil))
			preloaded := make(chan error, 1)
			go func() {
				preloaded <- errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "snap-32g"}))
			}()
			for death := range int64(5) {
				if death == deaths { // the preload now waits for the PoSt
					d.waitForRuns(t, deaths+1)
					assert.Equal(t, deaths, d.fake.preloads.Load())
					close(d.fake.finish)
					expect()
				}
				d.waitForRuns(t, min(death, deaths)+1)
				eventually(t, func() bool { return d.fake.preloads.Load() == death+1 })
				d.fake.crash()
			}
			assert.ErrorContains(t, <-preloaded, "keeps ending the prover")
			if !kind.IsPoSt() {
				close(d.fake.finish)
				expect()
			}

			d.fake.warm <- nil
			again := func() error {
				return errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "snap-32g"}))
			}
			require.ErrorContains(t, again(), "snap-32g is not loaded again", "a worker keeps asking")
			require.NoError(t, d.goReload(t.Context())())
			assert.NoError(t, again())
		})
	}
}

func TestALostCardIsBlamedOnAJobOnlyIfOthersAreProved(t *testing.T) {
	d := startSupervised(t, nil)
	close(d.fake.finish)
	id := d.mustSubmit(t, request(fil.PoRep, "", []byte("illegal")))
	eventually(t, func() bool { return d.provers.State().Restarts > 5 })
	require.NotEmpty(t, d.jobs.Unfinished(), "the card may simply be bad")

	for len(d.jobs.Unfinished()) > 0 {
		d.goExpectProof(t, request(fil.PoRep, "", nil))()
	}
	assert.Contains(t, d.await(t, id).GetErrorMessage(), "the request keeps ending the prover")
}

func TestCallsWaitWhileNoCardWorks(t *testing.T) {
	d := startSupervised(t, nil)
	d.waitForState(t, ready)
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.waitForRuns(t, 1)
	mend := d.fake.breakCards()
	eventually(t, func() bool { return d.provers.State().Restarts >= 3 })
	assert.Equal(t, down, d.currentState())
	d.assertHealth(t, notServing, http.StatusServiceUnavailable)
	d.assertSamples(t, "kiln_prover_up 0", "kiln_ready 0", `kiln_gpu_in_service{gpu="0"} 0`, `kiln_jobs{proof_kind="window_post",state="pending"} 1`)
	_, err := d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "wpost-32g"})
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.ErrorContains(t, err, "fell off the bus")
	_, err = newClient(t, client.Config{Address: d.address}).Preload(t.Context(), fil.WindowPoSt, 32<<30)
	assert.ErrorIs(t, err, client.ErrUnavailable, "the key is not at fault")

	mend()
	close(d.fake.finish)
	expect()
	d.waitForState(t, ready)
}

func TestTheFirstProversFailureEndsTheDaemon(t *testing.T) {
	fake := newFakeProver()
	fake.openError.Store(new(func(child.Environment) error { return engine.ErrNoDevice }))
	require.ErrorIs(t, startWith(t, nil, fake, true).wait(), engine.ErrNoDevice)

	d := startSupervised(t, map[string]string{"srs.preload": "porep-32g"})
	eventually(t, func() bool { return d.fake.preloads.Load() == 1 })
	d.fake.crash() // which is no mistake in the setup
	eventually(t, func() bool { return d.fake.preloads.Load() == 2 })
	d.fake.warm <- engine.ErrBadKey
	require.ErrorIs(t, d.wait(), engine.ErrBadKey)
}

func TestAfterARestartABadKeyCostsOnlyItsOwnProofs(t *testing.T) {
	for name, spoil := range map[string]func(*testDaemon){
		"it fails": func(d *testDaemon) { d.fake.warm <- engine.ErrBadKey },
		"it kills the prover": func(d *testDaemon) {
			for preloads := range int64(3) {
				eventually(t, func() bool { return d.fake.preloads.Load() == 2+preloads })
				d.fake.crash()
			}
		},
	} {
		d := startSupervised(t, map[string]string{"srs.preload": "porep-32g"})
		d.fake.warm <- nil
		d.waitForState(t, ready)
		d.fake.crash()
		d.waitForRestarts(t, 1)
		spoil(d)
		eventually(t, func() bool { return len(d.provers.State().FailedPreloads) == 1 })
		d.assertSamples(t, "kiln_failed_preloads 1", "kiln_ready 1")
		close(d.fake.finish)
		d.goExpectProof(t, request(fil.WindowPoSt, name, nil))()
	}
}

func TestACardThatIsOutOfServiceStaysOutUntilNoneIsLeft(t *testing.T) {
	d := startSupervised(t, nil)
	d.waitForState(t, ready)
	cards := []engine.DeviceStatus{{PCIBusID: "a"}, {Ordinal: 1, PCIBusID: "b", Fault: errors.New("hung")}}
	d.fake.setStatus(engine.Status{Devices: cards})
	d.assertSamples(t, `kiln_gpu_in_service{gpu="1"} 0`, "kiln_ready 1")
	d.fake.crash()
	d.waitForRestarts(t, 1)
	assert.Equal(t, link.LeftOut{"b": "hung"}, d.fake.engine.Load().env.LeftOut)

	d.fake.setStatus(engine.Status{Devices: []engine.DeviceStatus{{PCIBusID: "a", Fault: errors.New("hung too")}, cards[1]}})
	d.fake.engine.Load().loseCards()
	d.waitForRestarts(t, 2)
	assert.Empty(t, d.fake.engine.Load().env.LeftOut)
}

func TestWithoutAPreloadAWinningPoStKeyInTheFolderIsTried(t *testing.T) {
	dir := t.TempDir()
	for _, kind := range fil.Kinds() {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fil.Circuit{Kind: kind, Size: fil.Size32GiB}.ParamsFile()), nil, 0o600))
	}
	d := startFake(t, map[string]string{"srs.param_cache": dir})
	d.fake.warm <- fmt.Errorf("%w: it is empty", engine.ErrBadKey)
	d.waitForState(t, ready) // since nobody asked for that key
	assert.Regexp(t, "WARN.*cannot be used.*winning-32g.*it is empty", d.output())
	assert.EqualValues(t, 1, d.fake.preloads.Load())
}

func TestACardThatEndsCUDAIsLeftOutAndNoJobIsBlamed(t *testing.T) {
	ended := &engine.CUDAEndedError{Device: 1, PCIBusID: "b", Err: errors.New("error 719")}
	fake := newFakeProver()
	fake.openError.Store(new(func(env child.Environment) error {
		if env.LeftOut["a"] == "" { // already in its self-test
			return errors.Join(engine.ErrNoDevice, &engine.CUDAEndedError{PCIBusID: "a", Err: errors.New("error 700")})
		}
		return nil
	}))
	d := startWith(t, nil, fake, true)
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.waitForRuns(t, 1)

	fake.setStatus(engine.Status{Devices: []engine.DeviceStatus{
		{PCIBusID: "a", Fault: errors.New("skipped")}, {Ordinal: 1, PCIBusID: "b", Fault: ended}, {Ordinal: 2, PCIBusID: "c", Fault: ended},
	}})
	fake.engine.Load().loseCards()
	d.waitForRuns(t, 2)
	leftOut := fake.engine.Load().env.LeftOut
	assert.Len(t, leftOut, 2)
	assert.Contains(t, leftOut["a"], "error 700")
	assert.Contains(t, leftOut["b"], "error 719")
	close(fake.finish)
	expect()
}

// The engine is the real one, on two simulated cards that share one CUDA.
func TestAStickyErrorOfTheRealEngineCostsNoProof(t *testing.T) {
	circuit := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	var provers atomic.Int64
	h := inProcess(func(ctx context.Context, env child.Environment) (child.Engine, error) {
		first := provers.Add(1) == 1
		inject := func(op fake.Op) error {
			if first && (op == fake.Batch || op == fake.Probe) {
				return fmt.Errorf("%w: error 719", device.ErrLost)
			}
			return nil
		}
		cards := []backend.Device{fake.New(fake.Options{Inject: inject}), fake.New(fake.Options{Ordinal: 1, Inject: inject})}
		return child.OpenFilecoin(testhook.With(ctx, &testhook.Hooks{Devices: cards, SkipSelfTest: true}), env)
	})
	h.restarts = true
	d := start(t, map[string]string{"srs.param_cache": developmentKeyDir(t, circuit), "srs.allow_unpublished_keys": "true"}, h)
	d.waitForState(t, ready)
	req, _ := simulated(t, "", simulate.Spec{Proof: circuit.Usual()})
	result := d.await(t, d.mustSubmit(t, req))
	assert.Len(t, result.GetProof(), 192, result.GetErrorMessage())
	assert.Contains(t, d.provers.State().LastReason, "error 719")
	d.assertSamples(t, "kiln_prover_restarts_total 1", "cuzk_proofs_failed_total 0")
}
