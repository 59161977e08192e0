package filecoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/synth"
)

func circuitOf(kind Kind, size abi.SectorSize) (fil.Circuit, error) {
	circuit := fil.Circuit{Kind: kind, Size: fil.SectorSize(size)}
	if !circuit.Valid() {
		return circuit, task.BadInput(fmt.Errorf("there is no key for proof kind %d and sectors of %v", kind, circuit.Size))
	}
	return circuit, nil
}

// key returns a circuit's key as the engine knows it.
func (p *Prover) key(c fil.Circuit) engine.Key {
	var opened atomic.Value // copies of a job may open the key at once
	return engine.Key{
		Name: c.ID(),
		Open: func(ctx context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
			circuit, key, info, err := p.keys.openProvingKey(ctx, c)
			opened.Store(KeyTag{c.Kind, abi.SectorSize(c.Size), info})
			return circuit, key, err
		},
		Describe: opened.Load,
	}
}

// Load puts a key on every device that may prove with it, and reports whether one held it
// already. Loading goes on if ctx ends.
func (p *Prover) Load(ctx context.Context, kind Kind, size abi.SectorSize) (alreadyLoaded bool, err error) {
	c, err := circuitOf(kind, size)
	if err != nil {
		return false, err
	}
	preload := p.engine.Preload
	if kind.IsPoSt() {
		preload = p.engine.PreloadUrgent
	}
	alreadyLoaded, err = preload(ctx, p.key(c))
	return alreadyLoaded, p.keys.explainKeyError(err, c, c.ParamsFile())
}

// Preload loads a key and proves a simulated partition with it on each device, so that
// a missing key or a broken card shows at start-up, and the first real proof is as
// fast as the rest. It fails only if no device made the proof, and warns of those that
// did not. A block producer should preload [WinningPoSt].
func (p *Prover) Preload(ctx context.Context, kind Kind, size abi.SectorSize) (KeyInfo, error) {
	if _, err := p.Load(ctx, kind, size); err != nil {
		return KeyInfo{}, err
	}
	c := fil.Circuit{Kind: kind, Size: fil.SectorSize(size)}
	t, err := simulate.Task(ctx, simulate.Spec{Proof: c.Usual(), Sectors: 1})
	if err != nil {
		return KeyInfo{}, err
	}
	job := p.With(CallOptions{}).Job(t)
	job.Partitions, job.Due = job.Partitions[:1], time.Time{}
	return p.warmUp(ctx, c, job)
}

// warmUp proves a job on each device that holds its key, and warns of those that cannot.
func (p *Prover) warmUp(ctx context.Context, c fil.Circuit, job engine.Job) (KeyInfo, error) {
	status := p.Status()
	var holders []int
	if i := slices.IndexFunc(status.Keys, func(key engine.KeyStatus) bool { return key.Name == c.ID() }); i >= 0 {
		holders = status.Keys[i].Devices
	}
	results, failures := make([]*engine.Result, len(status.Devices)), make([]error, len(status.Devices))
	var proving sync.WaitGroup
	for i, device := range status.Devices {
		switch {
		case device.Fault != nil:
			failures[i] = fmt.Errorf("%w: %w", engine.ErrDeviceFault, device.Fault)
		case device.SetAside && !c.Kind.IsPoSt():
		case holders != nil && !slices.Contains(holders, device.Ordinal): // If none does, another key has just taken its place.
			failures[i] = fmt.Errorf("card %d (%s) has no room for the key, or cannot load it", device.Ordinal, device.Name)
		default:
			proving.Go(func() {
				confined := job
				confined.ID, confined.Device = fmt.Sprintf("warm-up-%s-%d", c.ID(), p.warmUps.Add(1)), &device.Ordinal
				if done, err := p.engine.Prove(ctx, confined); err != nil {
					failures[i] = fmt.Errorf("on %s: %w", device.Name, p.keys.explainKeyError(err, c, c.ParamsFile()))
				} else {
					results[i] = &done
				}
			})
		}
	}
	proving.Wait()
	proved := cmp.Or(results...)
	if proved == nil || ctx.Err() != nil {
		return KeyInfo{}, fmt.Errorf("warming up %v: %w", c, cmp.Or(ctx.Err(), errors.Join(failures...)))
	}
	for i, err := range failures {
		if err != nil {
			p.keys.log.Warn("a card made no proof in the warm-up, and the others did", "circuit", c.ID(), "device", status.Devices[i].Ordinal, "error", err)
		}
	}
	key, _ := proved.KeyTag.(KeyTag)
	return key.KeyInfo, nil
}

// Evict waits until no proof uses a key, then frees it on every device. It returns the
// bytes of device and host memory that the key held. The next proof that needs the key
// reads its files afresh.
func (p *Prover) Evict(ctx context.Context, kind Kind, size abi.SectorSize) (freed int64, wasLoaded bool, err error) {
	c, err := circuitOf(kind, size)
	if err != nil {
		return 0, false, err
	}
	p.keys.forget(c)
	return p.engine.Evict(ctx, c.ID())
}
