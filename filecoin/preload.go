package filecoin

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"golang.org/x/sync/errgroup"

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
	return alreadyLoaded, p.keys.suspect(err, c, c.ParamsFile())
}

// Preload loads a key and proves a simulated partition with it on each device, so that
// a missing key or a broken card shows at start-up, and the first real proof is as
// fast as the rest. A block producer should preload [WinningPoSt].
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
	var group errgroup.Group
	var tag atomic.Value
	for _, device := range p.Status().Devices {
		if device.Fault != nil || device.SetAside && !kind.IsPoSt() {
			continue
		}
		group.Go(func() error {
			confined := job
			confined.ID = fmt.Sprintf("warm-up-%s-%d", c.ID(), p.warmUps.Add(1))
			confined.Device = &device.Ordinal
			done, err := p.engine.Prove(ctx, confined)
			if err != nil {
				return fmt.Errorf("warming up %v on %s: %w", c, device.Name, p.keys.suspect(err, c, c.ParamsFile()))
			}
			tag.Store(done.KeyTag)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return KeyInfo{}, err
	}
	key, _ := tag.Load().(KeyTag)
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
