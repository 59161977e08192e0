package gpu

import (
	"cmp"
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// usualQueries are those of a run that skips B1, as nearly all do.
var usualQueries = []snark.Section{snark.L, snark.A, snark.B2}

type run struct {
	key        *key
	witness    *r1cs.Witness
	queries    []snark.Section // those that it sums
	slot       slot
	wide, bits device.Ptr
	uploaded   device.Event
	trace      device.Trace
	subsetProgress

	// These belong to one attempt, and start anew if another run takes the workspace.
	runner device.Runner
	sums   [snark.Sections]device.Sum
	// summed marks the side stream's progress at the last two steps.
	summed [2]device.Event
}

func (k *key) Stage(w *r1cs.Witness, opts backend.StageOptions) backend.Run {
	r := &run{key: k, witness: w, queries: querySections}
	if opts.SkipB1 {
		r.queries = usualQueries
	}
	return r
}

func (r *run) Await(context.Context) (bool, error) { return true, nil }
func (r *run) Pass() uint64                        { return 0 }

func (r *run) Upload() error {
	k, w := r.key, r.witness
	r.slot = <-k.free
	if r.wide = r.slot.witness; r.wide == 0 {
		var err error
		if r.wide, err = k.device.card.Mapped(w.Buffer); err != nil {
			k.free <- r.slot
			return fmt.Errorf("%w: GPU %d cannot hold the witness, nor read it from host memory that is not pinned; raise the VRAM limit or the locked-memory limit: %w",
				device.ErrNoRoom, k.device.info.Ordinal, err)
		}
	}
	r.bits = r.wide.Add(len(w.Wide) * fr.Bytes)

	ws := k.workspace
	ws.uploading.Lock()
	defer ws.uploading.Unlock()
	if r.slot.witness != 0 {
		r.trace.Upload(ws.upload, "witness", r.wide, w.Buffer)
	}
	r.uploaded = ws.upload.Record()
	if err := ws.upload.Err(); err != nil {
		_ = ws.upload.Sync() // This clears the error for the next run.
		r.release()
		r.uploaded = nil
		return k.device.classify(err)
	}
	k.waiting.enter(r)
	return nil
}

func (r *run) Compute(ctx context.Context, opts backend.ComputeOptions) error {
	d, ws := r.key.device, r.key.workspace
	ws.inUse.Lock()
	defer ws.inUse.Unlock()
	if err := cmp.Or(r.key.spoilt, ws.allocate()); err != nil {
		return d.classify(err)
	}
	r.key.waiting.leave(r)
	r.trace.Anchor(d.main)
	d.main.After(r.uploaded)
	if ws.owner != r {
		r.abandon()
		clear(r.sums[:])
		r.runner = device.Runner{Stream: d.main, Trace: &r.trace, Results: r.slot.results, Steps: r.steps()}
		ws.owner = r
	}

	var interrupted error
	err := r.runner.Run(func() error {
		if interrupted = ctx.Err(); interrupted == nil && opts.Preempt != nil && opts.Preempt() {
			interrupted = backend.ErrPreempted
		}
		return interrupted
	}, opts.SingleBuffer)
	if interrupted != nil {
		err = nil
	}
	// The streams pass to the next run idle, whatever happened.
	if err = cmp.Or(err, d.main.Sync(), d.side.Sync(), ws.main.Reset(), ws.side.Reset()); err != nil {
		ws.owner = nil
		return d.classify(err)
	}
	if interrupted == nil {
		ws.owner = nil
	}
	return interrupted
}

func (r *run) Collect() (snark.Sums, error) {
	if err := r.runner.Finish(); err != nil {
		return snark.Sums{}, r.key.device.classify(err)
	}
	s := &r.sums
	return snark.Sums{H: s[snark.H].G1, L: s[snark.L].G1, A: s[snark.A].G1, B1: s[snark.B1].G1, B2: s[snark.B2].G2}, nil
}

func (r *run) Spans() []device.Span { return r.trace.Spans() }

func (r *run) Release() {
	if r.uploaded == nil {
		return
	}
	r.key.waiting.leave(r)
	_ = r.uploaded.Wait() // Only its end matters now; Compute reports a failure.
	r.release()
}

func (r *run) release() {
	r.abandon()
	r.uploaded.Free()
	r.trace.Free()
	r.key.free <- r.slot
}

// abandon frees the events of an attempt, whose streams are idle.
func (r *run) abandon() {
	r.runner.Abandon()
	for i, event := range r.summed {
		if event != nil {
			event.Free()
			r.summed[i] = nil
		}
	}
}
