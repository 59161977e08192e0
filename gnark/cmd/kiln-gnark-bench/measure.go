package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/consensys/gnark/backend/groth16"
	"golang.org/x/sync/errgroup"
)

// A result is one prover's figures. Zero stands for one that was not measured.
type result struct {
	first                 time.Duration // with the key's load and kiln's compilation
	lone, solver, proving time.Duration // medians
	sustained             time.Duration // for each proof
	verified              int
	ram, vram             int64
	note                  string
}

// A trial is one prover's proofs, which are verified when the clock has stopped.
type trial struct {
	*contender
	w       *workload
	started atomic.Int64
	proofs  sync.Map // by the number of the call
}

func measure(ctx context.Context, o *options, w *workload, open opener, times *stageTimes) (r result, err error) {
	debug.FreeOSMemory() // what the setup or the last prover left
	peakRAM := watchRAM()
	defer func() { r.ram = peakRAM() }()
	c, err := open(ctx, o, w, times)
	if err != nil {
		return r, err
	}
	t, peakVRAM := &trial{contender: c, w: w}, func() int64 { return 0 }
	if c.onCard {
		peakVRAM = watchVRAM(ctx)
	}
	timingErr := t.time(o, times, &r)
	r.vram = peakVRAM()
	r.note, err = c.close()
	if err = errors.Join(timingErr, err); err == nil {
		r.verified, err = t.verify()
	}
	return r, err
}

func (t *trial) time(o *options, times *stageTimes, r *result) (err error) {
	start := time.Now()
	if t.preload != nil {
		if err := t.preload(); err != nil {
			return err
		}
	}
	if _, err := t.proveOne(); err != nil {
		return err
	}
	r.first = time.Since(start)
	times.take()
	lone := make([]time.Duration, o.runs)
	for i := range lone {
		if lone[i], err = t.proveOne(); err != nil {
			return err
		}
	}
	r.lone = median(lone)
	r.solver, r.proving = times.take()
	if o.sustain > 0 {
		if _, err = t.sustain(min(t.goroutines, 5), 0); err == nil { // which allocates the buffers of a full pipeline
			r.sustained, err = t.sustain(t.goroutines, o.sustain)
		}
	}
	return err
}

func (t *trial) proveOne() (time.Duration, error) {
	call, start := int(t.started.Add(1)), time.Now()
	proof, err := t.prove(t.w.witnesses[call%len(t.w.witnesses)])
	elapsed := time.Since(start)
	t.proofs.Store(call, proof)
	return elapsed, err
}

// sustain returns the time for each proof, from an idle prover until the last has ended.
func (t *trial) sustain(goroutines int, period time.Duration) (time.Duration, error) {
	before, start := t.started.Load(), time.Now()
	var callers errgroup.Group
	for range goroutines {
		callers.Go(func() error {
			for {
				if _, err := t.proveOne(); err != nil || time.Since(start) >= period {
					return err
				}
			}
		})
	}
	err := callers.Wait()
	return time.Since(start) / time.Duration(t.started.Load()-before), err
}

func (t *trial) verify() (verified int, _ error) {
	for call, proof := range t.proofs.Range {
		if err := t.w.verify(proof.(groth16.Proof), t.w.witnesses[call.(int)%len(t.w.witnesses)]); err != nil {
			return verified, fmt.Errorf("proof %d does not verify: %w", call, err)
		}
		verified++
	}
	return verified, nil
}

func median(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
