package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kilnzk/kiln/engine/internal/circuitjob"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/adapter"
	"github.com/kilnzk/kiln/internal/testhook"
)

func init() { adapter.Submit = (*Engine).submit }

// submit is adapter.Submit. It takes the mutex.
func (e *Engine) submit(ctx context.Context, spec Job, math adapter.Job) ([][]byte, Timings, error) {
	if err := spec.Priority.validate(); err != nil {
		return nil, Timings{}, classify(ErrBadInput, err)
	}
	j := newJob(ctx, spec, math.Job)
	j.owner = math.Owner
	if j.isPreload() {
		_, err := e.load(ctx, j, spec.Priority >= PriorityHigh)
		return nil, Timings{}, err
	}
	if err := e.run(ctx, j); err != nil {
		return nil, Timings{}, err
	}
	return j.proofs, j.timings, nil
}

func (p Priority) validate() error {
	if p < PriorityLow || p > PriorityCritical {
		return fmt.Errorf("unknown priority %d", p)
	}
	return nil
}

func (k *Key) validate() error {
	if k.Name == "" || k.Open == nil {
		return errors.New("a key needs both Name and Open")
	}
	return nil
}

func (j *Job) validate() error {
	if err := j.Priority.validate(); err != nil {
		return err
	}
	if len(j.Partitions) == 0 {
		return errors.New("the job has no partitions")
	}
	if i := slices.IndexFunc(j.Partitions, func(p Partition) bool { return p.Define == nil }); i >= 0 {
		return fmt.Errorf("partition %d has no definition", i)
	}
	return j.Key.validate()
}

// adapt returns a job's mathematics.
func (e *Engine) adapt(ctx context.Context, spec Job) *circuitjob.Job {
	math := &circuitjob.Job{OpenKey: spec.Key.Open, PlainKey: e.cfg.PlainKeys, Blinding: testhook.Blinding(ctx)}
	for _, p := range spec.Partitions {
		math.Instances = append(math.Instances, circuitjob.Instance(p))
	}
	return math
}

func groth16Proofs(encoded [][]byte) []groth16.Proof {
	proofs := make([]groth16.Proof, len(encoded))
	for i := range proofs {
		proofs[i] = groth16.Proof(encoded[i])
	}
	return proofs
}
