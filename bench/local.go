package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/wait"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/internal/trace/sensors"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// A local is an engine in this process, with the instruments that watch it.
type local struct {
	options  Options
	progress *progressLog
	hooks    *testhook.Hooks
	prover   *filecoin.Prover
	devices  []engine.DeviceStatus

	// recorder is set while the clock runs.
	recorder atomic.Pointer[timeline.Recorder]
	lastLine atomic.Pointer[time.Time] // when the engine's progress was last printed

	mu       sync.Mutex
	loadTime map[string]time.Duration // by key

	setup    setupReport
	endSetup func() (peakRAM int64)
}

// openLocal starts an engine, and readies it for the circuits in order.
func openLocal(ctx context.Context, options Options, progress *progressLog, circuits ...fil.Circuit) (*local, error) {
	l := &local{
		options: options, progress: progress, hooks: testhook.From(ctx), loadTime: map[string]time.Duration{},
		endSetup: sync.OnceValue(sensors.WatchPeak()),
	}
	start := time.Now()
	l.lastLine.Store(&start)
	options.Engine.OnEvent = l.observe
	var err error
	l.prover, err = filecoin.New(testhook.With(ctx, l.hooks), filecoin.Config{
		Engine: options.Engine, KeyDir: options.KeyDir, InsecureDevelopmentKeys: options.KeyDir == "", AllowUnpublishedKeys: true,
	})
	if err != nil {
		l.endSetup()
		return nil, err
	}
	l.setup.EngineSeconds = time.Since(start).Seconds()
	l.devices = l.prover.Status().Devices
	progress.printf("proving on %v", l.machine())
	if err := l.ready(ctx, circuits); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *local) close() {
	l.endSetup()
	_ = l.prover.Close() // the figures are taken, and nothing is left to save
}

func (l *local) machine() machine {
	m := thisMachine()
	limit := ""
	if bytes := l.options.Engine.VRAMLimit; bytes > 0 {
		limit = " (limited to " + bytesize.Format(bytes) + ")"
	}
	if set := l.options.Engine.Kernels; set != "" && set != device.KernelSets[0] {
		limit += " (" + set + " kernels)"
	}
	for _, dev := range l.devices {
		if dev.GPU {
			m.Cards, m.Kernels = append(m.Cards, dev.Name+limit), append(m.Kernels, dev.Kernels)
		}
	}
	return m
}

func (l *local) onGPU() bool { return l.devices[0].GPU }

func (l *local) ready(ctx context.Context, circuits []fil.Circuit) error {
	for _, circuit := range circuits {
		if err := l.load(ctx, circuit); err != nil {
			return err
		}
	}
	// A card's first partition pays for loading kernels and pinning buffers. The
	// CPU's has no such cost, and would take long.
	if l.onGPU() {
		start := time.Now()
		for _, circuit := range circuits {
			if _, err := l.prover.Preload(ctx, circuit.Kind, abi.SectorSize(circuit.Size)); err != nil {
				return fmt.Errorf("warming up: %w", err)
			}
		}
		if err := l.awaitIdleWork(ctx); err != nil {
			return err
		}
		l.setup.WarmUpSeconds = time.Since(start).Seconds()
		l.progress.printf("warmed up in %s", seconds(l.setup.WarmUpSeconds))
	}
	return nil
}

// awaitIdleWork waits for the tables that cards precompute when idle, which a running daemon would have already.
func (l *local) awaitIdleWork(ctx context.Context) error {
	for slices.ContainsFunc(l.prover.Status().Keys, func(k engine.KeyStatus) bool { return k.Settling }) {
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

func (l *local) load(ctx context.Context, circuit fil.Circuit) error {
	key := keyReport{Circuit: circuit.ID(), InMemory: l.options.KeyDir == ""}
	name, start := circuit.ID(), time.Now()
	if _, err := l.prover.Load(ctx, circuit.Kind, abi.SectorSize(circuit.Size)); err != nil {
		return err
	}
	elapsed := time.Since(start)
	if err := l.prover.Engine().Flush(ctx); err != nil {
		return err
	}
	l.mu.Lock()
	key.LoadSeconds = l.loadTime[name].Seconds()
	l.mu.Unlock()
	key.OpenSeconds = max(0, elapsed.Seconds()-key.LoadSeconds)
	keys := l.prover.Status().Keys
	if i := slices.IndexFunc(keys, func(k engine.KeyStatus) bool { return k.Name == name }); i >= 0 {
		key.Form = keys[i].Form
		key.DeviceBytes, key.HostBytes, key.StreamedBytes = keys[i].DeviceBytes, keys[i].HostBytes, keys[i].StreamedBytes
		if keys[i].PinError != nil {
			key.PinError = keys[i].PinError.Error()
		}
	}
	l.setup.Keys = append(l.setup.Keys, key)
	l.progress.printf("%s: %s; %s", key.Circuit, key.times(), key.placement())
	return nil
}

func (l *local) observe(e engine.Event) {
	recorder := l.recorder.Load()
	if recorder != nil {
		recorder.Observe(e)
	}
	switch {
	case e.Kind == engine.KeyLoadStart && l.options.KeyDir == "" && e.Device == l.devices[0].Ordinal:
		l.progress.printf("%s: making a development key that takes %s of %s", e.Key, bytesize.Format(e.Total), l.keyStore())
	case e.Kind == engine.KeyLoadEnd:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.loadTime[e.Key] += e.Elapsed
	case e.Kind == engine.KeyProgress && l.mayPrint():
		l.progress.printf("%s: %d%% of a %s key", e.Key, 100*e.Done/max(e.Total, 1), bytesize.Format(e.Total))
	case e.Kind == engine.PartitionDone && recorder != nil && e.Done < e.Total && l.mayPrint():
		l.progress.printf("%s: %d of %d partitions verified", e.Job, e.Done, e.Total)
	}
}

// keyStore says where the points of a development key go.
func (l *local) keyStore() string {
	if !l.onGPU() {
		return "RAM"
	}
	memory := l.prover.Status().Memory
	return fmt.Sprintf("RAM, or of the disk at %s if the memory budget of %s cannot spare that", keys.StoreDir(), bytesize.Format(memory.Budget-memory.KeyCache))
}

// mayPrint limits the lines about the engine's progress to one in five seconds.
func (l *local) mayPrint() bool {
	last, now := l.lastLine.Load(), time.Now()
	return now.Sub(*last) >= 5*time.Second && l.lastLine.CompareAndSwap(last, &now)
}

// Prove does what the daemon does with a request: parse, validate, prove, verify.
func (l *local) Prove(ctx context.Context, id string, req task.Request) ([]byte, engine.Timings, error) {
	start := time.Now()
	t, err := task.Parse(ctx, req)
	if err != nil {
		return nil, engine.Timings{}, err
	}
	l.recorder.Load().AddInput(id, start)
	validation := time.Since(start)
	result, err := l.prover.With(filecoin.CallOptions{ID: id}).Prove(ctx, t)
	result.Queue += validation
	return result.Proof, result.Timings, err
}

// memoryNow returns the resident set, and the most that any card holds for kiln.
func (l *local) memoryNow() (ram, vram int64) {
	for _, dev := range l.prover.Status().Devices {
		if dev.GPU {
			vram = max(vram, dev.UsedMemory)
		}
	}
	return memlimit.ResidentBytes(), vram
}

// measure runs the timed part of a workload under the instruments. Its results are
// valid even if there is an error.
func (l *local) measure(ctx context.Context, title string, timed func() error) (*localReport, *timeline.Timeline, error) {
	l.setup.PeakRAM = l.endSetup()
	// The setup's garbage must not count as the peak of proving. What a sync.Pool
	// refers to takes two collections to go.
	runtime.GC()
	debug.FreeOSMemory()
	recorder := timeline.NewRecorder(timeline.Options{Title: title + " on " + l.machine().String(), Lines: l.options.Timeline})
	stopSensors, endWatch := l.startSensors(ctx, recorder), sensors.WatchPeak()
	before, cpuBefore, readBefore := l.prover.Status().Counters, sensors.CPUTime(), sensors.DiskReadBytes()

	l.flush(ctx) // the set-up's events are not the run's
	l.recorder.Store(recorder)
	err := timed()
	l.awaitCancelled()
	complete := l.flush(ctx)
	l.recorder.Store(nil)

	after := l.prover.Status()
	r := &localReport{
		Setup: l.setup, PeakRAM: endWatch(), CPUSeconds: (sensors.CPUTime() - cpuBefore).Seconds(),
		DiskRead:    sensors.DiskReadBytes() - readBefore,
		KeyCache:    after.Memory.Cached,
		Preemptions: after.Counters.Preemptions - before.Preemptions,
		Retries:     after.Counters.Retries - before.Retries,
		KeyLoads:    after.Counters.KeyLoads - before.KeyLoads,
	}
	for _, dev := range after.Devices {
		if dev.GPU {
			r.PeakVRAM = max(r.PeakVRAM, dev.PeakMemory)
		}
	}
	stopSensors()
	if !complete || after.Counters.DroppedEvents > before.DroppedEvents {
		err = cmp.Or(err, errEventsLost)
	}
	if writeErr := recorder.Err(); writeErr != nil {
		err = cmp.Or(err, fmt.Errorf("writing the timeline: %w", writeErr))
	}
	return r, recorder.Snapshot(), err
}

// awaitCancelled gives cancelled partitions a moment to leave their devices. They report
// their kernels only then, and without those the run's end would look idle.
func (l *local) awaitCancelled() {
	const patience, pause = 3 * time.Second, 10 * time.Millisecond
	for range patience / pause {
		if slices.Max(slices.Collect(maps.Values(l.prover.Status().Occupancy.Now))) == 0 {
			return
		}
		time.Sleep(pause)
	}
}

var errEventsLost = errors.New("the run's events came faster than they were taken, so its timeline has gaps: " +
	"send the TIMELINE lines and the progress to a file or a reader that keeps up")

// flush reports whether the events so far have reached observe. An interrupted run waits
// for them too, since it still reports.
func (l *local) flush(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return l.prover.Engine().Flush(ctx) == nil
}

func (l *local) startSensors(ctx context.Context, recorder *timeline.Recorder) (stop func()) {
	if l.options.SampleInterval <= 0 || !l.onGPU() {
		return func() {}
	}
	monitor, err := sensors.Open(l.devices)
	if err != nil {
		l.progress.printf("%v; going on without power and utilisation", err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { monitor.Run(ctx, l.options.SampleInterval, recorder.AddReading) })
	return func() {
		cancel()
		running.Wait()
		monitor.Close()
	}
}
