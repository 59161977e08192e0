// Package engine proves Groth16 partitions on every card of a machine, or on its
// CPU. It knows nothing of Filecoin.
//
// A job's partitions pass through synthesis workers, a bounded priority queue and the workers of a
// device, which upload the witness, run the kernels and collect the sums. Only the kernels hold the
// device's semaphore, so one partition uploads while another computes. Each proof is verified before it
// is returned, and a partition that fails is done again, on another card if there is one.
//
// The engine keeps no global state, prints nothing and handles no signals.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/engine/internal/budget"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/testhook"
)

// An Engine owns its devices, their keys and a host memory budget. Its methods
// are safe for concurrent use.
type Engine struct {
	cfg          Config
	watchers     watchers
	backend      Backend
	cards        []*card
	ctx          context.Context // ends on Close
	cancel       context.CancelFunc
	outOfService chan struct{}
	serving      atomic.Bool // the self-test is over

	// mu guards what follows, and the mutable fields of all that it points to. See
	// schedule.go for the rules.
	mu      sync.Mutex
	changed chan struct{} // if not nil, closed by the next update
	tasks   int           // running goroutines, not counting those that hang

	jobs          []*job // unfinished, in the order of compareJobs; replaced rather than edited, so safe to range over
	serial        uint64
	classes       [classCount]class
	keys          map[string]*key
	copies        []*keyCopy
	loading       map[bool]*load // by whether the key is small
	evictionTimer *time.Timer    // runs schedule when an idle key becomes evictable
	memory        memory
	switches      testhook.Switches

	occupancy occupancy
	counters  Counters

	draining, closed bool
	closeErr         error
	cudaEnded        *CUDAEndedError
}

// New opens the configured devices side by side, and puts each card through a known-answer
// test. A card that is absent, fails or hangs is shown as out of service; if all are, the error
// matches ErrNoDevice. ctx bounds only this call.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if err := cfg.setDefaults(); err != nil {
		return nil, err
	}
	watchers := newWatchers(&cfg)
	defer watchers.flushBriefly()
	hooks := testhook.From(ctx)
	opened, hostBudget := hooks.Devices, cfg.newBudget()
	if len(opened) == 0 {
		var err error
		choice := devices.Choice{
			Backend: string(cfg.Backend), Ordinals: cfg.Devices, Expected: cfg.UrgentDevices, Skip: cfg.SkipDevices, Watchdog: cfg.Watchdog,
			MemoryLimit: cfg.VRAMLimit, Kernels: cfg.Kernels, KeyCache: cfg.fixedKeyCache(), Logger: cfg.Logger,
		}
		if cfg.KeyCache == 0 {
			choice.BudgetLeft = hostBudget.Left
		}
		if opened, err = devices.Open(ctx, choice); err != nil {
			return nil, err
		}
	}
	e := assemble(cfg, opened, hostBudget)
	e.watchers = watchers
	if err := e.setAside(cfg.UrgentDevices); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	if e.backend == CUDA && !hooks.SkipSelfTest {
		if err := e.selfTest(ctx); err != nil {
			return nil, errors.Join(err, e.Close())
		}
	}
	e.serving.Store(true)
	hooks.SetSwitches = e.setSwitches
	return e, nil
}

func assemble(cfg Config, opened []backend.Device, hostBudget *budget.Budget) *Engine {
	e := &Engine{
		cfg:          cfg,
		backend:      CPU,
		outOfService: make(chan struct{}),
		keys:         make(map[string]*key),
		loading:      make(map[bool]*load),
		memory:       memory{budget: hostBudget},
		occupancy:    newOccupancy(),
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	var names []string
	for i, device := range opened {
		c := newCard(e.ctx, i, device, cfg.WorkersPerDevice)
		e.cards = append(e.cards, c)
		if c.fault != nil {
			continue
		}
		names = append(names, c.String())
		if c.info.GPU {
			e.backend = CUDA
			cfg.Logger.Info("kernels picked", "device", c.info.Ordinal, "kernels", c.info.Kernels)
		}
	}
	cfg.Logger.Info("engine started", "backend", string(e.backend), "devices", names,
		"memory_budget", bytesize.Format(cfg.MemoryBudget))
	return e
}

// Backend returns the backend in use, which is CUDA or CPU.
func (e *Engine) Backend() Backend { return e.backend }

// Prove proves a job and waits for its result. To overlap jobs, call it from
// several goroutines. Ending ctx cancels the job at any stage. If the job has a
// due time, the log is warned when half the time to it has gone.
func (e *Engine) Prove(ctx context.Context, spec Job) (Result, error) {
	j, err := e.prove(ctx, spec, synthFront(ctx, spec))
	if err != nil {
		return Result{}, err
	}
	result := Result{Timings: j.timings, KeyTag: j.key.tag}
	for _, proof := range j.proofs {
		result.Proofs = append(result.Proofs, groth16.Proof(proof))
	}
	return result, nil
}

// Preload puts a key on every device that can hold it, except Config.UrgentDevices, and reports whether
// one held it already. Loading goes on if ctx ends.
func (e *Engine) Preload(ctx context.Context, key Key) (alreadyLoaded bool, err error) {
	spec := Job{Key: key}
	return e.PreloadWith(ctx, spec, synthFront(ctx, spec))
}

// PreloadUrgent is Preload for a key of PriorityHigh or PriorityCritical jobs. It
// also uses Config.UrgentDevices.
func (e *Engine) PreloadUrgent(ctx context.Context, key Key) (alreadyLoaded bool, err error) {
	spec := Job{Key: key, Priority: PriorityHigh}
	return e.PreloadWith(ctx, spec, synthFront(ctx, spec))
}

// Evict waits until no job refers to the named key, then frees it on every
// device. It returns the bytes of device and host memory that the key held.
func (e *Engine) Evict(ctx context.Context, name string) (freed int64, wasLoaded bool, err error) {
	var k *key
	err = e.await(ctx, func() bool {
		if k = e.keys[name]; k == nil {
			return true
		}
		if k.jobs > 0 {
			return false
		}
		freed = k.hostBytes
		for _, kc := range k.copies {
			if kc != nil && kc.state == ready {
				freed += kc.loaded.Placement().DeviceBytes
				wasLoaded = true
			}
		}
		e.forget(k)
		return true
	})
	if err == nil && k != nil {
		err = e.await(ctx, k.isGone)
	}
	if err != nil {
		return 0, false, fmt.Errorf("evicting key %s: %w", name, err)
	}
	return freed, wasLoaded, nil
}

// Shutdown refuses new jobs, waits for the unfinished ones and closes the
// engine. If ctx ends first, those left fail with ErrClosed, and the error
// matches that of ctx.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.update(func() { e.draining = true })
	err := e.await(ctx, func() bool { return len(e.jobs) == 0 })
	return errors.Join(err, e.Close())
}

// Close fails the unfinished jobs with ErrClosed, waits for the workers and
// frees all memory and devices. It waits no longer than the watchdog for a card
// that hangs, and names that card in its error. Config.Logger and Config.OnEvent get
// up to a second each to catch up. It may be called again.
func (e *Engine) Close() error {
	defer e.watchers.flushBriefly()
	e.update(func() {
		e.draining, e.closed = true, true
		for _, j := range e.jobs {
			e.finish(j, ErrClosed)
		}
		for _, k := range e.keys {
			e.forget(k)
		}
		e.cancel()
	})
	var err error
	_ = e.await(context.Background(), func() bool { // fails only if its context ends
		err = e.closeErr
		for _, c := range e.cards {
			if c.hungCalls > 0 {
				err = errors.Join(err, fmt.Errorf("%w: %v hangs, so its memory was not freed", ErrDeviceFault, c))
			}
		}
		return e.tasks == 0
	})
	return err
}
