package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/kilnzk/kiln/engine/internal/circuitjob"
	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/testhook"
)

// ProveWith is Prove for a circuit of another front end than package synth. front takes the place
// of the job's Partitions and Key.Open. The proofs are what its witnesses' Finish returned.
func (e *Engine) ProveWith(ctx context.Context, spec Job, front frontend.Job) (proofs [][]byte, timings Timings, err error) {
	j, err := e.prove(ctx, spec, front)
	if err != nil {
		return nil, Timings{}, err
	}
	return j.proofs, j.timings, nil
}

// PreloadWith is Preload, or for an urgent job PreloadUrgent, of the key that ProveWith would use.
// It calls only front's KeyOwner and Open.
func (e *Engine) PreloadWith(ctx context.Context, spec Job, front frontend.Job) (alreadyLoaded bool, err error) {
	if err := spec.validate(front); err != nil {
		return false, classify(ErrBadInput, err)
	}
	j := newJob(ctx, Job{Key: spec.Key}, front, 0)
	j.urgentPreload = spec.Priority >= PriorityHigh
	if err := e.admit(ctx, j); err != nil {
		return false, err
	}
	e.wait(ctx, j)
	return j.foundLoaded && j.err == nil, j.err
}

// OpenedKey returns what a front end's Open gave for the key that the engine holds under a name, or nil.
func (e *Engine) OpenedKey(name string) (opened *frontend.Key) {
	e.locked(func() {
		if k := e.keys[name]; k != nil {
			opened = k.opened
		}
	})
	return opened
}

// prove runs a job and waits until it has ended. It takes the mutex.
func (e *Engine) prove(ctx context.Context, spec Job, front frontend.Job) (*job, error) {
	err := spec.validate(front)
	if err == nil && front.Partitions() <= 0 {
		err = errors.New("the job has no partitions")
	}
	if err != nil {
		return nil, classify(ErrBadInput, err)
	}
	j := newJob(ctx, spec, front, front.Partitions())
	if err := e.admit(ctx, j); err != nil {
		return nil, err
	}
	e.wait(ctx, j)
	end := j.event(JobEnd)
	end.Elapsed, end.Err = j.timings.Total, j.err
	e.emit(end)
	return j, j.err
}

func (j *Job) validate(front frontend.Job) error {
	undefined := slices.IndexFunc(j.Partitions, func(p Partition) bool { return p.Define == nil })
	switch {
	case j.Priority < PriorityLow || j.Priority > PriorityCritical:
		return fmt.Errorf("unknown priority %d", j.Priority)
	case undefined >= 0:
		return fmt.Errorf("partition %d has no definition", undefined)
	case j.Key.Name == "" || front == nil:
		return errors.New("a key needs both Name and Open")
	case !reflect.ValueOf(keyOwnerOf(front)).Comparable():
		return errors.New("the front end's KeyOwner is not comparable")
	}
	return nil
}

// A keyOwner identifies who opened a key. A job may use an open key only if their owners are equal.
type keyOwner struct {
	front reflect.Type
	value any
}

func keyOwnerOf(front frontend.Job) keyOwner {
	return keyOwner{reflect.TypeOf(front), front.KeyOwner()}
}

// synthFront returns the front end of a job that has Key.Open, and otherwise nil.
func synthFront(ctx context.Context, spec Job) frontend.Job {
	if spec.Key.Open == nil {
		return nil
	}
	front := &circuitjob.Job{OpenKey: spec.Key.Open, Blinding: testhook.Blinding(ctx)}
	for _, p := range spec.Partitions {
		front.Instances = append(front.Instances, circuitjob.Instance(p))
	}
	return front
}
