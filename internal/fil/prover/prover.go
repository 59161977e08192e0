// Package prover joins an engine to Filecoin's circuits and keys. The public API, the
// command, the benchmarks and the daemon all prove through it.
package prover

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/synth"
)

// Config configures a prover or a verifier. The zero value works.
type Config struct {
	Engine engine.Config
	// KeyDir holds the keys under their published names. The default is the node's.
	KeyDir string
	// DevelopmentKeys makes insecure keys straight into memory, and reads no file.
	DevelopmentKeys bool
	// PublishedOnly refuses keys other than Filecoin's. Otherwise they draw a warning.
	PublishedOnly bool
}

// A Prover proves tasks of every kind on one engine. It is safe for concurrent use.
type Prover struct {
	*Verifier
	engine *engine.Engine
	opened sync.Map // fil.Circuit to the KeyInfo of the proving key last opened
	// warmUps numbers the warm-up jobs, since a timeline tells jobs apart by their ids.
	warmUps atomic.Int64
}

// New starts a prover. ctx bounds the start.
func New(ctx context.Context, cfg Config) (*Prover, error) {
	verifier, err := NewVerifier(cfg)
	if err != nil {
		return nil, err
	}
	p := &Prover{Verifier: verifier}
	cfg.Engine.Logger = verifier.log.Logger // one queue for both
	if p.engine, err = engine.New(ctx, cfg.Engine); err != nil {
		return nil, err
	}
	return p, nil
}

// Engine returns the prover's engine.
func (p *Prover) Engine() *engine.Engine { return p.engine }

// Status returns a snapshot of the engine.
func (p *Prover) Status() engine.Status { return p.engine.Status() }

// OutOfService is closed when no device is left.
func (p *Prover) OutOfService() <-chan struct{} { return p.engine.OutOfService() }

// Close cancels unfinished proofs and frees the devices.
func (p *Prover) Close() error { return p.engine.Close() }

// Key returns a circuit's key as the engine knows it. Its name is c.ID().
func (p *Prover) Key(c fil.Circuit) engine.Key {
	return engine.Key{Name: c.ID(), Open: func(ctx context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
		circuit, key, info, err := p.openProvingKey(ctx, c)
		if err != nil {
			return nil, nil, err
		}
		p.opened.Store(c, info)
		return circuit, key, nil
	}}
}

// KeyInfo describes a circuit's proving key. It is zero until that has been opened.
func (p *Prover) KeyInfo(c fil.Circuit) KeyInfo {
	stored, _ := p.opened.Load(c)
	info, _ := stored.(KeyInfo)
	return info
}

// Priority returns a kind's usual priority: a late WinningPoSt loses a block, and a
// late WindowPoSt power.
func Priority(kind fil.Kind) engine.Priority {
	switch kind {
	case fil.WinningPoSt:
		return engine.PriorityCritical
	case fil.WindowPoSt:
		return engine.PriorityHigh
	}
	return engine.PriorityNormal
}

// timeAllowed returns the time that the chain gives a kind of proof: the part of an
// epoch that Lotus allows a WinningPoSt, and a WindowPoSt's challenge window. It is
// zero for the others.
func timeAllowed(kind fil.Kind) time.Duration {
	switch kind {
	case fil.WinningPoSt:
		return 25 * time.Second
	case fil.WindowPoSt:
		return 30 * time.Minute
	}
	return 0
}

// dueTime makes a PoSt due within the time that the chain allows, unless it is due
// sooner. So none lacks a deadline, and none is overtaken for longer than that.
func dueTime(kind fil.Kind, given time.Time) time.Time {
	if allowed := timeAllowed(kind); allowed > 0 && (given.IsZero() || time.Until(given) > allowed) {
		return time.Now().Add(allowed)
	}
	return given
}

// Job returns a task as a job for the prover's engine, at its kind's priority.
func (p *Prover) Job(t *task.Task) engine.Job {
	job := engine.Job{Key: p.Key(t.Proof.Circuit), Priority: Priority(t.Proof.Kind)}
	for k, define := range t.Definitions {
		job.Partitions = append(job.Partitions, engine.Partition{Define: define, Inputs: t.Inputs[k]})
	}
	return job
}

// Options apply to one proof.
type Options struct {
	ID       string           // labels the job in logs and events
	Priority *engine.Priority // nil for the kind's
	Due      time.Time        // as engine.Job's; a PoSt is due no later than the chain allows
	Tag      any              // as engine.Job's
}

// A Result is a proof that holds for the inputs that the chain derives.
type Result struct {
	Proof []byte // the partitions' proofs, joined in order, or their aggregate
	KeyInfo
	engine.Timings
}

// Prove proves a task. Its errors are the engine's.
func (p *Prover) Prove(ctx context.Context, t *task.Task, opts Options) (Result, error) {
	if t.Aggregate {
		return p.proveAggregate(ctx, t, opts)
	}
	return p.provePartitions(ctx, t, opts)
}

func (p *Prover) provePartitions(ctx context.Context, t *task.Task, opts Options) (Result, error) {
	job := p.Job(t)
	job.ID, job.Tag, job.Due = opts.ID, opts.Tag, dueTime(t.Proof.Kind, opts.Due)
	if opts.Priority != nil {
		job.Priority = *opts.Priority
	}
	done, err := p.engine.Prove(ctx, job)
	if err != nil {
		return Result{}, err
	}
	result := Result{KeyInfo: p.KeyInfo(t.Proof.Circuit), Timings: done.Timings}
	for _, proof := range done.Proofs {
		result.Proof = append(result.Proof, proof[:]...)
	}
	return result, nil
}

// Preload loads a circuit's key on every device that may prove it.
func (p *Prover) Preload(ctx context.Context, c fil.Circuit) (alreadyLoaded bool, err error) {
	if c.Kind.IsPoSt() {
		return p.engine.PreloadUrgent(ctx, p.Key(c))
	}
	return p.engine.Preload(ctx, p.Key(c))
}

// Evict frees a circuit's key and drops what is cached of it, so that its files are read
// afresh when it is next needed.
func (p *Prover) Evict(ctx context.Context, c fil.Circuit) (freedBytes int64, wasLoaded bool, err error) {
	p.circuits.forget(c)
	p.developmentKeys.forget(c)
	p.verifyingKeys.forget(c)
	if c.Kind == fil.PoRep {
		p.srs.forget(everyCircuit)
	}
	return p.engine.Evict(ctx, c.ID())
}

// WarmUp loads a circuit's key, and proves one simulated partition on each device
// that is in service and may prove it.
func (p *Prover) WarmUp(ctx context.Context, c fil.Circuit) error {
	if _, err := p.Preload(ctx, c); err != nil {
		return err
	}
	t, err := simulate.Task(ctx, simulate.Spec{Proof: c.Usual(), Sectors: 1})
	if err != nil {
		return err
	}
	job := p.Job(t)
	job.Partitions = job.Partitions[:1]
	var group errgroup.Group
	for _, device := range p.Status().Devices {
		if device.Fault != nil || device.SetAside && !c.Kind.IsPoSt() {
			continue
		}
		group.Go(func() error {
			confined := job
			confined.ID = fmt.Sprintf("warm-up-%s-%d", c.ID(), p.warmUps.Add(1))
			confined.Device = &device.Ordinal
			if _, err := p.engine.Prove(ctx, confined); err != nil {
				return fmt.Errorf("warming up %v on %s: %w", c, device.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
