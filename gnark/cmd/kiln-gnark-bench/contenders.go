package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark"
)

// A contender is a prover that is ready for one workload.
type contender struct {
	prove      func(witness.Witness) (groth16.Proof, error)
	preload    func() error // may be nil
	goroutines int          // of the sustained run
	onCard     bool
	// close frees it, and returns what else the report should say.
	close func() (note string, err error)
}

// An opener makes a contender. That records its stages' durations in times, unless gnark's log does.
type opener func(ctx context.Context, o *options, w *workload, times *stageTimes) (*contender, error)

var contenders = map[string]opener{"kiln": openKiln, "cpu": openCPU}

// onFirstCard keeps kiln to the card that ICICLE takes.
func onFirstCard(config engine.Config) engine.Config {
	if cards, _ := cuda.Devices(); len(cards) > 0 && config.Backend != engine.CPU { // engine.New reports any error
		config.Devices = []int{0}
	}
	return config
}

func openKiln(ctx context.Context, o *options, w *workload, times *stageTimes) (*contender, error) {
	config, closeTimeline := onFirstCard(o.engine), func() error { return nil }
	if o.timeline != "" {
		// Only a new file is sure to be none of the workload's, under any name or link.
		file, err := os.OpenFile(o.timeline, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return nil, fmt.Errorf("-timeline must name a new file: %w", err)
		}
		config.OnEvent, closeTimeline = gnark.Timeline(file), file.Close
	}
	e, err := engine.New(ctx, config)
	if err != nil {
		return nil, errors.Join(err, closeTimeline())
	}
	prover, err := gnark.NewProver(e, o.circuit, w.ccs, w.pk, w.vk)
	if err != nil {
		return nil, errors.Join(err, e.Close(), closeTimeline())
	}
	prover = prover.With(gnark.CallOptions{OnProved: func(t engine.Timings) {
		times.add(&times.synthesis, t.Synthesis)
		times.add(&times.proving, t.Compute)
	}})
	return &contender{
		prove:      func(full witness.Witness) (groth16.Proof, error) { return prover.Prove(ctx, full) },
		preload:    func() error { return prover.Preload(ctx) },
		goroutines: max(16, 2*config.SynthesisWorkers),
		onCard:     e.Backend() == engine.CUDA,
		close: func() (string, error) {
			status := e.Status()
			device := status.Devices[0]
			note := fmt.Sprintf("on %s; %d solvers at most, %d retries", device.Name, status.Occupancy.Peak[engine.Synthesizing], status.Counters.Retries)
			if device.GPU {
				note += ", kiln's own peak of VRAM " + size(device.PeakMemory)
			}
			flushing, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return note, errors.Join(e.Close(), e.Flush(flushing), closeTimeline())
		},
	}, nil
}

// openCPU proves one at a time. gnark's prover takes every core, and its concurrent solves of a
// system with lookups would share their tables.
func openCPU(_ context.Context, _ *options, w *workload, _ *stageTimes) (*contender, error) {
	return &contender{
		prove:      func(full witness.Witness) (groth16.Proof, error) { return groth16.Prove(w.ccs, w.pk, full) },
		goroutines: 1,
		close:      func() (string, error) { return "", nil },
	}, nil
}
