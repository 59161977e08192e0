package cpu

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

var errUnfinished = errors.New("cpu: Collect before Compute has finished")

// A step is the work between two checks of the context and of Preempt.
type step struct {
	name string
	do   func(context.Context) error
}

// A run first sums over the witness, which needs no workspace, then computes the
// quotient and its sum.
type run struct {
	key     *key
	witness []byte
	steps   []step
	next    int
	// If another run has overwritten the workspace, the steps from firstInWorkspace to firstOfH are
	// repeated. H's steps before reached, the furthest that the run has come, are not.
	firstInWorkspace, firstOfH, reached int
	sums                                []device.Sum
	spans                               []device.Span
}

// newRun plans a run whose MSMs take `batch` points at a time, which is a multiple of 64.
func newRun(k *key, witness []byte, opts backend.RunOptions, batch int) *run {
	r := &run{key: k, witness: witness, sums: make([]device.Sum, len(k.points))}
	for query, q := range k.spec.Queries {
		if query == 0 || q.Unused && !opts.SumUnused {
			continue
		}
		points := r.planSum(query, witness[:k.spec.Scalars*device.ScalarBytes], q.HasPoint, batch)
		if k.sys != nil {
			r.planPrivateSum(query, points, batch)
		}
	}
	r.firstInWorkspace = len(r.steps)
	r.add("constraints", r.fillRows)
	for _, transform := range k.quotientSteps() {
		r.add("ntt", func(context.Context) error { transform(); return nil })
	}
	r.firstOfH = len(r.steps)
	r.planSum(0, k.a[:len(k.a)-device.ScalarBytes], nil, batch)
	return r
}

func (r *run) add(name string, do func(context.Context) error) {
	r.steps = append(r.steps, step{name, do})
}

func (r *run) Compute(ctx context.Context, opts backend.ComputeOptions) error {
	if r.key.owner != r && r.next < len(r.steps) {
		r.reached, r.next = max(r.reached, r.next), min(r.next, r.firstInWorkspace)
	}
	// Preempt is first asked after a step, so that every call makes progress.
	for first := r.next; r.next < len(r.steps); r.next++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.next > first && opts.Preempt != nil && opts.Preempt() {
			return backend.ErrPreempted
		}
		if r.next >= r.firstOfH {
			r.next = max(r.next, r.reached)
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
		return nil, errUnfinished
	}
	return backend.Affine(r.key.spec, r.sums), nil
}

func (r *run) Spans() []device.Span { return slices.Clone(r.spans) }

// The CPU reads a witness where it lies, and its runs share no pass.

func (r *run) Upload() error                       { return nil }
func (r *run) Await(context.Context) (bool, error) { return true, nil }
func (r *run) Pass() uint64                        { return 0 }
func (r *run) Release()                            {}

// fillRows takes the workspace, and puts the values of a, b and c there.
func (r *run) fillRows(ctx context.Context) error {
	k := r.key
	k.owner = r
	if k.sys == nil {
		size := k.spec.Rows * device.ScalarBytes
		for i, rows := range [][]byte{k.a, k.b, k.c} {
			if clear(rows[size:]); k.spec.Matrices == nil {
				copy(rows[:size], r.witness[k.spec.Scalars*device.ScalarBytes+i*size:])
			} else if err := k.spec.EvaluateRows(ctx, i, 0, r.witness, rows[:size]); err != nil {
				return err
			}
		}
		return nil
	}
	rows := func(vector []byte) []fr.Element {
		clear(vector[k.sys.Rows*fr.Bytes:])
		return device.Values[fr.Element](vector)[:k.sys.Rows]
	}
	return k.sys.Evaluate(ctx, k.sys.WitnessIn(r.witness), rows(k.a), rows(k.b), rows(k.c))
}
