package fake

import (
	"bytes"
	"context"
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// watchedBytes is how much of a witness is compared to see that it has not been
// reused. The rest is left untouched, so a test's witness may be huge.
const watchedBytes = 256

type run struct {
	key      *key
	inner    backend.Run
	witness  []byte
	head     []byte
	uploaded time.Time
	batches  int // done
	grouping.Rule
	pass     *pass
	pending  bool
	computed bool // its own kernels
	hasSlot  bool
	finished bool
	released bool
	spans    []device.Span
}

func head(witness []byte) []byte { return witness[:min(len(witness), watchedBytes)] }

func (k *key) Enqueue(w []byte, opts backend.RunOptions) backend.Run {
	d := k.device
	r := &run{key: k, inner: k.inner.Enqueue(w, backend.RunOptions{SumUnused: opts.SumUnused}), Rule: opts.Grouping, witness: w, head: slices.Clone(head(w))}
	d.locked(func() {
		d.require(!k.closed.Load(), "a closed key was enqueued")
		k.runs = append(k.runs, r)
		d.stats.Runs++
		if opts.SumUnused {
			d.stats.RunsWithB1++
		}
	})
	return r
}

func (r *run) Upload() error {
	k, d := r.key, r.key.device
	if err := d.inject(Upload); err != nil {
		return err
	}
	now := time.Now()
	d.locked(func() {
		d.require(r.uploaded.IsZero(), "a run was uploaded twice")
		d.require(k.freeSlots > 0, "a run was uploaded while no slot was free")
		k.freeSlots--
		r.hasSlot, r.uploaded = true, now.Add(k.costs.Upload)
	})
	r.spans = []device.Span{{Kind: device.UploadSpan, Name: "witness", Start: now, End: r.uploaded, Bytes: int64(len(r.witness))}}
	return r.inner.Upload()
}

// freeSlot needs the mutex.
func (r *run) freeSlot() {
	if r.hasSlot {
		r.hasSlot = false
		r.key.freeSlots++
	}
}

func (r *run) Compute(ctx context.Context, opts backend.ComputeOptions) error {
	d, costs := r.key.device, r.key.costs
	d.locked(func() {
		d.require(!d.computing, "two runs computed at once")
		d.require(!r.uploaded.IsZero(), "a run computed before its upload")
		d.computing = true
		d.require(!r.pending && !r.finished, "a pending or finished run computed")
		r.key.cached += r.key.take(costs.Points - r.key.cached)
		if costs.Group > 0 {
			r.formGroup(false)
		}
		if r.batches > 0 && !r.computed && d.workspace[costs.Small] != r {
			r.batches = 0
			d.stats.Restarts++
		}
		d.workspace[costs.Small] = r
	})
	defer d.locked(func() { d.computing = false })

	if !wait.Sleep(ctx, time.Until(r.uploaded)) {
		return ctx.Err()
	}
	for !r.computed {
		if err := r.batch(ctx, opts); err != nil {
			return err
		}
		if !r.computed && opts.Preempt != nil && opts.Preempt() {
			return backend.ErrPreempted
		}
	}
	if costs.Group > 0 {
		return r.advancePass(ctx, opts)
	}
	d.locked(func() { r.finished = true })
	return nil
}

// batch does one kernel batch. The last one holds all of the real work.
func (r *run) batch(ctx context.Context, opts backend.ComputeOptions) error {
	d, costs := r.key.device, r.key.costs
	if err := errors.Join(ctx.Err(), d.inject(Batch)); err != nil {
		return err
	}
	start := time.Now()
	time.Sleep(costs.Batch)
	if r.batches++; r.batches >= costs.Batches {
		if err := r.inner.Compute(ctx, backend.ComputeOptions{}); err != nil {
			return err
		}
		d.locked(func() { r.computed = true })
	}
	r.spans = append(r.spans, device.Span{Kind: device.KernelSpan, Name: "msm-h", Start: start, End: time.Now()})
	if !opts.SingleBuffer {
		d.locked(func() { d.stats.DoubleBuffered++ })
	}
	return nil
}

func (r *run) Collect() (snark.Sums, error) {
	corrupt, err := r.download()
	if err != nil {
		return nil, err
	}
	sums, err := r.inner.Collect()
	if corrupt && err == nil {
		var wrong device.Sum
		wrong.G1.ScalarMultiplicationBase(r.key.device.noise())
		wrong.BN254G1.ScalarMultiplicationBase(r.key.device.noise())
		sums[0] = wrong.Affine(backend.GroupOf(r.key.spec, 0))
	}
	return sums, err
}

// download takes the time of a collection, and says whether to corrupt its result.
func (r *run) download() (corrupt bool, err error) {
	d := r.key.device
	d.locked(func() { d.require(r.finished, "Collect was called before Compute had finished") })
	injected := d.inject(Collect)
	if injected != nil && !errors.Is(injected, ErrCorrupt) {
		return false, injected
	}
	start := time.Now()
	time.Sleep(r.key.costs.Collect)
	r.spans = append(r.spans, device.Span{Kind: device.DownloadSpan, Name: "sums", Start: start, End: time.Now()})
	return injected != nil || r.pass != nil && r.pass.corrupt, nil
}

// noise returns a number that no fake card has returned before.
func (d *Device) noise() *big.Int {
	var n int64
	d.locked(func() {
		d.corruptions++
		n = d.corruptions<<8 | int64(d.opts.Ordinal)
	})
	return big.NewInt(n)
}

func (r *run) Spans() []device.Span { return slices.Clone(r.spans) }

func (r *run) Release() {
	d := r.key.device
	_ = d.inject(Release) // it can only hang
	time.Sleep(time.Until(r.uploaded))
	d.locked(func() {
		d.require(!r.released, "a run was released twice")
		d.require(bytes.Equal(head(r.witness), r.head), "a witness changed before its run was released")
		r.freeSlot()
		r.leavePass()
		r.key.runs = slices.DeleteFunc(r.key.runs, func(other *run) bool { return other == r })
	})
	r.released = true
	r.inner.Release()
}
