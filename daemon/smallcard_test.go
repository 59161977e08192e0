package daemon

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/testhook"
)

// The engine is the real one. The large card fails under the first prover only.
func TestALargeCardIsOpenedAgainWhenOnlyASmallOneIsLeft(t *testing.T) {
	circuit := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	req, _ := simulated(t, "", simulate.Spec{Proof: circuit.Usual()})
	for name, needs := range map[string]int64{"the key fits it": 10 << 30, "the key fits no card": 30 << 30} {
		t.Run(name, func(t *testing.T) {
			provers, model := 0, func(*frontend.KeySpec) fake.Costs { return fake.Costs{Workspace: needs, Batches: 1} }
			h := inProcess(func(ctx context.Context, env child.Environment) (child.Engine, error) {
				provers++
				first := provers == 1
				large := fake.New(fake.Options{Memory: 24 << 30, Model: model, Inject: func(op fake.Op) error {
					if first && op == fake.Plan {
						return fmt.Errorf("%w: Xid 79", device.ErrFault)
					}
					return nil
				}})
				cards := []backend.Device{large, fake.New(fake.Options{Ordinal: 1, Memory: 2 << 30, Model: model})}
				return child.OpenFilecoin(testhook.With(ctx, &testhook.Hooks{Devices: cards, SkipSelfTest: true}), env)
			})
			h.restarts = true
			d := start(t, map[string]string{"srs.param_cache": developmentKeyDir(t, circuit), "srs.allow_unpublished_keys": "true"}, h)
			for range 2 {
				if result := d.await(t, d.mustSubmit(t, req)); needs < 24<<30 {
					assert.Len(t, result.GetProof(), 192, result.GetErrorMessage())
				} else {
					assert.Contains(t, result.GetErrorMessage(), "does not fit")
				}
			}
			d.assertSamples(t, "kiln_prover_restarts_total 1", `kiln_gpu_in_service{gpu="0"} 1`)
		})
	}
}

// setLargeCard gives the fake a small card, and one of the given size that is out if it has a fault.
func (f *fakeProver) setLargeCard(size int64, fault error) {
	f.setStatus(engine.Status{Devices: []engine.DeviceStatus{
		{PCIBusID: "small", TotalMemory: 8 << 30}, {Ordinal: 1, PCIBusID: "large", TotalMemory: size, Fault: fault},
	}})
}

const secondTry = `(?s)(cards are opened again" after=.*){2}`

func (f *fakeProver) lacksLargeCard() bool {
	cards := f.Status().Devices
	return cards[0].PCIBusID == "small" && (len(cards) == 1 || cards[1].Fault != nil)
}

func startWithADeadLargeCard(t *testing.T, pause time.Duration) *testDaemon {
	fake := newFakeProver()
	fake.reopen = pause
	fake.setLargeCard(24<<30, errors.New("hung"))
	return startWith(t, nil, fake, true)
}

func TestADeadLargeCardCostsTheOthersWorkOnce(t *testing.T) {
	d := startWithADeadLargeCard(t, time.Nanosecond)
	seal := d.goExpectProof(t, request(fil.PoRep, "", nil))
	d.waitForRuns(t, 1)
	large := d.goExpectProof(t, request(fil.WindowPoSt, "", []byte("large")))
	d.waitForRuns(t, 2) // a PoSt does not wait for a seal proof
	assert.Empty(t, d.fake.engine.Load().env.LeftOut)
	d.waitForLog(t, secondTry)
	later := d.goExpectProof(t, request(fil.PoRep, "later", nil))
	d.waitForJobs(t, 3)
	assert.EqualValues(t, 1, d.provers.State().Restarts)

	d.fake.finish <- struct{}{}
	seal()
	d.waitForRuns(t, 3)
	d.fake.setLargeCard(24<<30, nil)
	close(d.fake.finish)
	later()
	large()
	assert.EqualValues(t, 4, d.fake.runs.Load())
}

func (d *testDaemon) waitForJobs(t *testing.T, n int) {
	t.Helper()
	eventually(t, func() bool { return len(d.jobs.Unfinished()) == n })
}

func TestBetweenTriesOfADeadLargeCard(t *testing.T) {
	d := startWithADeadLargeCard(t, time.Hour)
	large := d.goExpectProof(t, request(fil.WindowPoSt, "", []byte("large")))
	d.waitForLog(t, secondTry)

	seal := d.goExpectProof(t, request(fil.PoRep, "", nil))
	for runs := range int64(2) { // a suspect waits for more urgent jobs, but not for one that has no card
		d.waitForRuns(t, runs+1)
		d.fake.crash()
	}
	close(d.fake.finish)
	seal()

	restarts := d.provers.State().Restarts
	_, err := newClient(t, client.Config{Address: d.address}).GenerateWinningPoStWithVanilla(t.Context(), 0, 1000, make([]byte, 32), [][]byte{[]byte("large")})
	assert.ErrorIs(t, err, engine.ErrOutOfMemory, "Lotus may have another worker")
	d.fake.warm <- errNoVRAM
	assert.ErrorContains(t, errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "porep-32g"})), "not enough device memory")
	assert.Equal(t, restarts, d.provers.State().Restarts)

	d.fake.setLargeCard(24<<30, nil)
	require.NoError(t, d.goReload(t.Context())())
	large()
}

func TestAPreloadOpensALargeCardAgain(t *testing.T) {
	d := startWithADeadLargeCard(t, time.Hour)
	d.fake.warm <- errNoVRAM
	go func() { d.fake.warm <- nil }()
	require.NoError(t, errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "porep-32g"})))
	assert.EqualValues(t, 1, d.provers.State().Restarts)
}

func TestALargeCardThatHasLeftTheBusIsLookedForUntilAReload(t *testing.T) {
	d := startWithADeadLargeCard(t, time.Hour)
	d.fake.setStatus(engine.Status{Devices: []engine.DeviceStatus{{PCIBusID: "small", TotalMemory: 8 << 30}}})
	d.fake.crash()
	d.waitForRestarts(t, 1)
	id := d.mustSubmit(t, request(fil.PoRep, "", []byte("large")))
	eventually(t, func() bool {
		return len(d.jobs.Unfinished()) == 0 || regexp.MustCompile(secondTry).MatchString(d.output())
	})
	require.NotEmpty(t, d.jobs.Unfinished())
	require.NoError(t, d.goReload(t.Context())())
	assert.Contains(t, d.await(t, id).GetErrorMessage(), "not enough device memory", "the operator may have taken it out")
}

func TestACardThatIsNoLargerStaysOut(t *testing.T) {
	d := startSupervised(t, nil)
	d.fake.setLargeCard(8<<30, errors.New("hung"))
	assert.Contains(t, d.await(t, d.mustSubmit(t, request(fil.PoRep, "", []byte("large")))).GetErrorMessage(), "not enough device memory")
	d.assertSamples(t, "kiln_prover_restarts_total 0", fmt.Sprintf(`kiln_job_failures_total{cause=%q} 1`, cuzk.Cause(errNoVRAM)))
}

func TestAJobThatWaitsForALargeCardGoesToTheFallback(t *testing.T) {
	small := newFakeProver()
	small.setLargeCard(24<<30, errors.New("hung"))
	healthy, d := startPair(t, small)
	close(healthy.fake.finish)
	for _, kind := range fil.Kinds() {
		d.goExpectProof(t, request(kind, "", []byte("large")))()
	}
	d.waitForRestarts(t, 1)
	small.warm <- errNoVRAM
	healthy.fake.warm <- nil
	assert.NoError(t, errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "porep-32g"})), "or Lotus's worker would offer no task")
}
