package gpu_test

import (
	"cmp"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/testhook"
)

// A provider proves Filecoin's circuits under the keys in $KILN_KEYS, which `kiln setup` makes for
// $KILN_SECTOR_SIZE, by default 32GiB.
type provider struct {
	*filecoin.Prover
	t                     *testing.T
	dir                   string
	seal, window, winning fil.Circuit
	options               gpu.Options
	start                 time.Time
}

func newProvider(t *testing.T, vram int64) *provider {
	p := &provider{t: t, dir: os.Getenv("KILN_KEYS"), options: gpu.Options{MemoryLimit: vram, Host: gpu.NewHost(0)}, start: time.Now()}
	if p.dir == "" || devicetest.Slow(t) {
		t.Skip("it takes a real card, and a folder of keys in KILN_KEYS")
	}
	size, err := fil.ParseSectorSize(cmp.Or(os.Getenv("KILN_SECTOR_SIZE"), "32GiB"))
	require.NoError(t, err)
	p.seal, p.window, p.winning = fil.Circuit{Kind: fil.PoRep, Size: size}, fil.Circuit{Kind: fil.WindowPoSt, Size: size}, fil.Circuit{Kind: fil.WinningPoSt, Size: size}
	return p
}

func (p *provider) open(card device.Card) backend.Device {
	dev, err := gpu.OpenCard(card, p.options)
	require.NoError(p.t, err)
	return dev
}

func (p *provider) begin(cfg engine.Config, cards ...backend.Device) {
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelError}))
	ctx := testhook.With(p.t.Context(), &testhook.Hooks{Devices: cards})
	var err error
	p.Prover, err = filecoin.New(ctx, filecoin.Config{Engine: cfg, KeyDir: p.dir, AllowUnpublishedKeys: true})
	require.NoError(p.t, err)
	p.t.Cleanup(func() { require.NoError(p.t, p.Close()) })
}

func (p *provider) say(format string, args ...any) {
	p.t.Helper()
	p.t.Logf("%5.1f s: "+format, append([]any{time.Since(p.start).Seconds()}, args...)...)
}

func (p *provider) load(circuits ...fil.Circuit) {
	var loads errgroup.Group
	for _, c := range circuits {
		loads.Go(func() error {
			_, err := p.Load(p.t.Context(), c.Kind, abi.SectorSize(c.Size))
			return err
		})
	}
	require.NoError(p.t, loads.Wait())
	p.say("loaded %v", circuits)
}

// job returns a function that makes a verified proof of one simulated sector.
func (p *provider) job(c fil.Circuit, priority engine.Priority) func() error {
	task, err := simulate.Task(p.t.Context(), simulate.Spec{Proof: c.Usual(), Sectors: 1})
	require.NoError(p.t, err)
	return func() error {
		_, err := p.With(filecoin.CallOptions{Priority: &priority}).Prove(p.t.Context(), task)
		return err
	}
}

func TestFullSizeOneOfTwoCardsFailsInMidRun(t *testing.T) {
	p, first := newProvider(t, 36<<30), &fate{fail: func() error { return errDead }}
	twin := devicetest.Twin(t, 0)
	twin.Monitor().Inject = first.inject
	var computed atomic.Int64
	p.begin(engine.Config{OnEvent: func(e engine.Event) {
		// It dies in the middle of its fourth partition, when others wait for their group's pass.
		if e.Device == 0 && e.Kind == engine.ComputeStart && computed.Add(1) == 4 {
			first.callsLeft.Store(100)
		}
	}}, p.open(twin), p.open(devicetest.Twin(t, 1)))
	p.load(p.winning, p.window, p.seal)
	for _, key := range p.Status().Keys {
		require.Len(t, key.Devices, 2, key.Name)
	}

	seal, window, winning := p.job(p.seal, engine.PriorityNormal), p.job(p.window, engine.PriorityHigh), p.job(p.winning, engine.PriorityCritical)
	var jobs errgroup.Group
	for _, job := range []func() error{seal, seal, window, winning} {
		jobs.Go(job)
	}
	require.NoError(t, jobs.Wait())
	for _, job := range []func() error{window, winning, winning} {
		require.NoError(t, job())
	}
	status := p.Status()
	p.say("%d jobs proved and %d failed; cards 0 and 1 made %d and %d partitions; %d redone",
		status.Counters.JobsProved, status.Counters.JobsFailed, status.Devices[0].Partitions, status.Devices[1].Partitions, status.Counters.Retries)
	require.ErrorContains(t, status.Devices[0].Fault, errDead.Error())
	require.Positive(t, status.Counters.Retries)
	require.Zero(t, status.Devices[1].Failures)
}

// A whole seal proof would read for five minutes on this card. So the disk regains its speed when it
// has been slow for $KILN_SLOW_FOR, by default 15s, and the WindowPoSt has been done for a while.
func TestFullSizeAColdWindowPoStOvertakesASealProofOnASlowDisk(t *testing.T) {
	p := newProvider(t, 23<<30)
	slowFor, err := time.ParseDuration(cmp.Or(os.Getenv("KILN_SLOW_FOR"), "15s"))
	require.NoError(t, err)
	d := newDisk(func(name string) bool {
		return strings.Contains(name, strings.TrimSuffix(p.seal.ParamsFile(), ".params"))
	})
	p.begin(engine.Config{Watchdog: 10 * time.Second}, d.attach(p.open(devicetest.Card(t))))
	p.load(p.seal)
	seal, window, sealed := p.job(p.seal, engine.PriorityNormal), p.job(p.window, engine.PriorityHigh), make(chan error, 1)

	d.pace(100e6, time.Second)
	slowSince, before := time.Now(), d.bytes.Load()
	go func() { sealed <- seal() }()
	for d.bytes.Load()-before < 200e6 && len(sealed) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	p.say("the seal proof is streaming, and a WindowPoSt arrives")
	require.NoError(t, window())
	p.say("the WindowPoSt is proved")
	overtook, overtaken := len(sealed) == 0, d.bytes.Load()
	time.Sleep(max(3*time.Second, time.Until(slowSince.Add(slowFor))))
	p.say("the seal proof has read %d MB in %v, %d since the WindowPoSt; the disk regains its speed",
		(d.bytes.Load()-before)/1e6, time.Since(slowSince).Round(time.Second), (d.bytes.Load()-overtaken)/1e6)
	d.perByte.Store(0)
	require.NoError(t, <-sealed)
	status := p.Status()
	p.say("the seal proof is done, after %d preemptions", status.Counters.Preemptions)
	require.Zero(t, status.Devices[0].Failures)
	require.True(t, overtook)
}
