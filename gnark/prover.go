// Package gnark proves gnark's Groth16 circuits with kiln's engine, on BLS12-381 and BN254.
//
// A [Prover] takes the place of groth16.Prove. It takes gnark's constraint system, keys,
// witness and options, and returns gnark's proof once groth16.Verify has accepted it:
//
//	e, err := engine.New(ctx, engine.Config{})
//	prover, err := gnark.NewProver(e, "transfer", ccs, pk, vk)
//	proof, err := prover.Prove(ctx, fullWitness)
//
// Call Prove from several goroutines: the engine then solves several witnesses at once, while a
// card proves those that are solved. A build without the cuda tag proves on the CPU.
package gnark

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/consensys/gnark/backend"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"

	"github.com/kilnzk/kiln/engine"
)

// A Prover proves one circuit under one pair of keys. It is safe for concurrent use, and needs no
// closing: its key is evicted a minute after the Prover has been garbage collected. Any number of provers
// may share an engine.
type Prover struct {
	*lease
	call CallOptions
}

// NewProver checks that the keys fit the constraint system and each other, and starts to compile the
// system for kiln's solver. The prover uses all three in place, so they must not change afterwards.
//
// name stands for the proving key in errors, events, the engine's status and Engine.Evict. The
// engine holds one key under a name at a time.
//
// The error matches engine.ErrBadKey if a key is at fault, and otherwise engine.ErrBadInput. For
// another curve or PLONK it also matches errors.ErrUnsupported.
func NewProver(e *engine.Engine, name string, ccs constraint.ConstraintSystem, pk groth16.ProvingKey, vk groth16.VerifyingKey) (*Prover, error) {
	c := new(circuit)
	if err := c.setSystem(ccs); err != nil {
		return nil, fmt.Errorf("circuit %s: %w: %w", name, engine.ErrBadInput, err)
	}
	return c.newProver(e, name, pk, vk)
}

func (c *circuit) newProver(e *engine.Engine, name string, pk groth16.ProvingKey, vk groth16.VerifyingKey) (*Prover, error) {
	if e == nil || name == "" {
		return nil, fmt.Errorf("%w: a prover needs an engine and a name", engine.ErrBadInput)
	}
	if err := c.setKeys(pk, vk); err != nil {
		return nil, fmt.Errorf("circuit %s: %w: %w", name, engine.ErrBadKey, err)
	}
	l, err := newLease(e, name, c)
	if err != nil {
		return nil, err
	}
	return &Prover{lease: l}, nil
}

// CallOptions apply to the proofs of a [Prover.With]. A zero field takes its default.
type CallOptions struct {
	// ID labels the proof in logs, events and the status. The default is a serial number.
	ID string
	// Tag is any value of the caller's. It is returned in events and in the status.
	Tag      any
	Priority engine.Priority
	// Due acts like a deadline of the context in ordering the proof and in logging a warning, but does
	// not cancel it.
	Due time.Time
	// OnProved is told where the time went. A Prove that succeeds calls it before it returns.
	OnProved func(engine.Timings)
}

// With returns a view of p whose calls follow opts, in place of any that p has.
func (p *Prover) With(opts CallOptions) *Prover {
	view := *p
	view.call = opts
	return &view
}

// Prove returns a proof that groth16.Verify has accepted for the witness's public part, under
// the hash function of opts. Of gnark's options, that function and the solver's apply to Groth16.
// Concurrent calls may share options.
//
// An error matches one of package engine's, or that of ctx. If the witness does not satisfy the
// circuit, or a hint fails or panics, it matches engine.ErrBadInput and wraps gnark's error. That
// may show secret values, so the engine's events and log do not get it.
//
// If kiln's solver fails, gnark's solves the witness again, and so calls the hints again. That one can
// be stopped only at a hint, so a cancelled call may wait for it. No hint or hash function is called
// after Prove has returned.
func (p *Prover) Prove(ctx context.Context, fullWitness witness.Witness, opts ...backend.ProverOption) (groth16.Proof, error) {
	j, err := newJob(p.circuit, fullWitness, opts)
	if err != nil {
		return nil, fmt.Errorf("circuit %s: %w: %w", p.name, engine.ErrBadInput, err)
	}
	proofs, timings, err := p.engine.ProveWith(ctx, p.spec(), j)
	j.hash.release()
	if withheld, ok := errors.AsType[*withheldError](err); ok {
		err = fmt.Errorf("%w: %w", engine.ErrBadInput, withheld.reveal())
	}
	if errors.Is(err, engine.ErrBadInput) {
		err = fmt.Errorf("circuit %s: %w", p.name, err)
	}
	if errors.Is(err, engine.ErrBadKey) {
		err = fmt.Errorf("%w; %s", err, keepTheSystem)
	}
	if err != nil {
		return nil, err
	}
	j.proved()
	if p.call.OnProved != nil {
		p.call.OnProved(timings)
	}
	return p.circuit.decodeProof(proofs[0])
}

// Preload checks the proving key's points and loads them onto the cards, which the first proof
// would otherwise wait for, and waits until the system is compiled. Both go on if ctx ends.
func (p *Prover) Preload(ctx context.Context) error {
	if _, err := p.engine.PreloadWith(ctx, p.spec(), &job{circuit: p.circuit}); err != nil {
		return err
	}
	select {
	case <-p.circuit.compiled.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Prover) spec() engine.Job {
	return engine.Job{ID: p.call.ID, Key: engine.Key{Name: p.name}, Priority: p.call.Priority, Due: p.call.Due, Tag: p.call.Tag}
}
