package cpu

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// batchPoints bounds one multi-scalar product, and so the wait for a
// cancellation, to seconds. gnark-crypto's windows stop growing below it.
const batchPoints = 1 << 20

var errUnfinished = errors.New("cpu: Collect before Compute has finished")

// A step is the work between two checks of the context and of Preempt.
type step struct {
	name string
	do   func(context.Context) error
}

// A run first sums over the witness, which needs no workspace, then computes the
// quotient and its sum.
type run struct {
	key   *key
	w     *r1cs.Witness
	steps []step
	next  int
	// firstInWorkspace is the step that a run restarts from if another run has overwritten
	// the workspace.
	firstInWorkspace int
	sums             snark.Sums
	solvedSums       [snark.Sections]device.Sum
	spans            []device.Span
}

// newRun plans a run whose sums take batch points, a multiple of 64, at a time.
func newRun(k *key, w *r1cs.Witness, opts backend.StageOptions, batch int) *run {
	r := &run{key: k, w: w}
	r.planWitnessSums(opts, batch)
	r.firstInWorkspace = len(r.steps)
	r.planQuotient(batch)
	return r
}

func (r *run) add(name string, do func(context.Context) error) {
	r.steps = append(r.steps, step{name, do})
}

func (r *run) Compute(ctx context.Context, opts backend.ComputeOptions) error {
	if r.key.owner != r && r.next < len(r.steps) {
		r.next = min(r.next, r.firstInWorkspace)
	}
	// Preempt is first asked after a step, so that every call makes progress.
	for first := r.next; r.next < len(r.steps); r.next++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.next > first && opts.Preempt != nil && opts.Preempt() {
			return backend.ErrPreempted
		}
		step, start := r.steps[r.next], time.Now()
		err := step.do(ctx)
		r.spans = append(r.spans, device.Span{Kind: device.KernelSpan, Name: step.name, Start: start, End: time.Now()})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) Collect() (snark.Sums, error) {
	if r.next < len(r.steps) {
		return snark.Sums{}, errUnfinished
	}
	return r.sums, nil
}

func (r *run) Spans() []device.Span { return slices.Clone(r.spans) }

// The CPU reads a witness where it lies, and its runs share no pass.

func (r *run) Upload() error                       { return nil }
func (r *run) Await(context.Context) (bool, error) { return true, nil }
func (r *run) Pass() uint64                        { return 0 }
func (r *run) Release()                            {}

// planQuotient adds the steps that end with the sum over H.
func (r *run) planQuotient(batch int) {
	k := r.key
	r.add("constraints", func(ctx context.Context) error {
		k.owner, r.sums.H = r, bls12381.G1Jac{}
		rows := k.sys.Rows
		clear(k.a[rows:])
		clear(k.b[rows:])
		clear(k.c[rows:])
		return k.sys.Evaluate(ctx, r.w, k.a[:rows], k.b[:rows], k.c[:rows])
	})
	for _, transform := range quotientSteps(blsDomain(len(k.a)), fr.Vector(k.a), k.b, k.c, false) {
		r.add("ntt", func(context.Context) error { transform(); return nil })
	}
	h := k.g1[snark.H]
	for first := 0; first < len(h); first += batch {
		end := min(first+batch, len(h))
		r.add("msm-h", func(context.Context) error {
			var sum bls12381.G1Jac
			_, err := sum.MultiExp(h[first:end], k.a[first:end], ecc.MultiExpConfig{})
			r.sums.H.AddAssign(&sum)
			return err
		})
	}
}
