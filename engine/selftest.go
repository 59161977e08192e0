package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/engine/internal/circuitjob"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/synth"
)

// The self-test proves that 7 raised to 2^selfTestSquarings has a known value,
// and splits that into bits. So the witness has both dense and boolean variables,
// and the proof needs every phase. It is too small for the variants that large proofs
// take, which testKernels runs.
const selfTestSquarings = 200

func selfTestCircuit(b *synth.Builder) {
	x := b.Num(fr.NewElement(7))
	for range selfTestSquarings {
		x = b.Mul(x, x)
	}
	b.ToBits(x)
	b.Inputize(x)
}

func selfTestAnswer() fr.Element {
	x := fr.NewElement(7)
	for range selfTestSquarings {
		x.Square(&x)
	}
	return x
}

// selfTest proves on every card at once, through the whole pipeline, and retires
// those that fail. It takes the mutex.
func (e *Engine) selfTest(ctx context.Context) error {
	circuit, err := synth.Compile(selfTestCircuit)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, c := range e.cards {
		if _, failed := c.device.(*devices.Failed); !failed {
			group.Go(func() error { return e.testCard(ctx, c, circuit) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	waitErr := e.await(ctx, func() bool {
		if e.tasks > 0 {
			return false
		}
		e.counters, e.occupancy, e.serial = Counters{}, newOccupancy(), 0
		for _, c := range e.cards {
			c.partitions = 0
		}
		err = e.checkService(&job{})
		return true
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// testCard fails only if ctx ends.
func (e *Engine) testCard(ctx context.Context, c *card, circuit *synth.Circuit) error {
	// Each card has a key of its own, so that a faulty card cannot get the others' key rejected as bad.
	key := Key{
		Name: fmt.Sprintf("self-test-%d", c.info.Ordinal),
		Open: func(ctx context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
			pk, err := groth16.DevelopmentKey(ctx, circuit)
			return circuit, pk, err
		},
	}
	partition := Partition{Define: selfTestCircuit, Inputs: []fr.Element{selfTestAnswer()}}
	spec := Job{ID: key.Name, Key: key, Device: &c.info.Ordinal, Partitions: []Partition{partition}}
	// The CPU computes the key, so that the test's input does not depend on the card under test, and the
	// card need not build its fixed-base tables.
	front := synthFront(ctx, spec)
	front.(*circuitjob.Job).PlainOnCPU = true
	_, err := e.prove(ctx, spec, front)
	if errors.Is(err, ErrBadKey) {
		err = errWrongResult // that key is known to be good
	}
	if err != nil && ctx.Err() == nil {
		e.update(func() { e.failSelfTest(c, err) })
	}
	if _, _, err := e.Evict(ctx, key.Name); err != nil {
		return err
	}
	if tester, ok := c.device.(backend.KernelTester); ok && err == nil {
		return e.testKernels(ctx, c, tester)
	}
	return ctx.Err()
}

// testKernels takes the mutex, and fails only if ctx ends.
func (e *Engine) testKernels(ctx context.Context, c *card, tester backend.KernelTester) error {
	ended := false
	e.update(func() {
		e.spawnOn(c, func() { ended = true }, func() commit {
			err := tester.TestKernels(ctx)
			return func() {
				if ended = true; err != nil && ctx.Err() == nil {
					e.failSelfTest(c, err)
				}
			}
		})
	})
	return cmp.Or(e.await(ctx, func() bool { return ended }), ctx.Err())
}

// failSelfTest keeps the cause as text: whatever its kind, the fault is the card's.
func (e *Engine) failSelfTest(c *card, cause error) {
	if errors.Is(cause, device.ErrLost) {
		e.handleLostContext(c, cause)
	}
	e.retire(c, fmt.Errorf("it failed its self-test: %s", cause.Error()))
}

// keyLog returns the logger for the loading and eviction of keys. It discards the self-test's.
func (e *Engine) keyLog() *slog.Logger {
	if !e.serving.Load() {
		return slog.New(slog.DiscardHandler)
	}
	return e.cfg.Logger
}
