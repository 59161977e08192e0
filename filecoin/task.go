package filecoin

import (
	"context"
	"fmt"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// A Request is the input of a proof of any kind, for programs that pass inputs on without
// knowing what they hold. Only its field Payloads, a [][]byte, is required: one C1 output, or a
// vanilla proof for each PoSt sector or SnapDeals partition. A PoSt also takes Randomness.
type Request = task.Request

// A Task is a valid [Request]. It is immutable, and keeps none of the request's bytes.
type Task = task.Task

// Parse reads and validates a request, on all cores. It needs no key and no device.
func Parse(ctx context.Context, req Request) (*Task, error) { return task.Parse(ctx, req) }

// A Result is a proof that holds for the inputs that the chain derives.
type Result struct {
	Proof []byte // the partitions' proofs, joined in order, or their aggregate
	KeyInfo
	engine.Timings
}

// Prove proves a task. The calls with filecoin-ffi's names are [Parse] and Prove.
func (p *Prover) Prove(ctx context.Context, t *Task) (Result, error) {
	prove := p.provePartitions
	if t.Aggregate {
		prove = p.proveAggregate
	}
	result, err := prove(ctx, t)
	if err == nil && p.call.OnProved != nil {
		report := relay.NewQueue(1, p.call.OnProved)
		report.Put(result.Timings, 1)
		report.Settle()
	}
	return result, err
}

func (p *Prover) proveRequest(ctx context.Context, req Request) ([]byte, error) {
	t, err := Parse(ctx, req)
	if err != nil {
		return nil, err
	}
	result, err := p.Prove(ctx, t)
	return result.Proof, err
}

func (p *Prover) provePartitions(ctx context.Context, t *Task) (Result, error) {
	done, err := p.engine.Prove(ctx, p.Job(t))
	if err != nil {
		return Result{}, p.keys.explainKeyError(err, t.Proof.Circuit, t.Proof.ParamsFile())
	}
	key, isOurs := done.KeyTag.(KeyTag)
	if !isOurs { // so nothing has checked where it came from
		return Result{}, fmt.Errorf("%w: the engine was given another key named %s; choose another name for that one", engine.ErrBadKey, t.Proof.ID())
	}
	result := Result{KeyInfo: key.KeyInfo, Timings: done.Timings}
	for _, proof := range done.Proofs {
		result.Proof = append(result.Proof, proof[:]...)
	}
	return result, nil
}

// Job returns a task's partitions as the job that Prove gives to [Prover.Engine].
func (p *Prover) Job(t *Task) engine.Job {
	job := engine.Job{
		ID: p.call.ID, Tag: p.call.Tag, Key: p.key(t.Proof.Circuit),
		Priority: priority(t.Proof.Kind), Due: dueTime(t.Proof.Kind, p.call.Due),
	}
	if p.call.Priority != nil {
		job.Priority = *p.call.Priority
	}
	for k, define := range t.Definitions {
		job.Partitions = append(job.Partitions, engine.Partition{Define: define, Inputs: t.Inputs[k]})
	}
	return job
}

// priority returns a kind's usual priority: a late WinningPoSt loses a block reward, and a late
// WindowPoSt loses storage power.
func priority(kind Kind) engine.Priority {
	switch kind {
	case WinningPoSt:
		return engine.PriorityCritical
	case WindowPoSt:
		return engine.PriorityHigh
	}
	return engine.PriorityNormal
}

// timeAllowed returns the time that the chain gives a kind of proof: the part of an
// epoch that Lotus allows a WinningPoSt, and a WindowPoSt's challenge window. It is
// zero for the others.
func timeAllowed(kind Kind) time.Duration {
	switch kind {
	case WinningPoSt:
		return 25 * time.Second
	case WindowPoSt:
		return 30 * time.Minute
	}
	return 0
}

// dueTime makes a PoSt due within the time that the chain allows, unless it is due
// sooner. So none lacks a deadline, and none is overtaken for longer than that.
func dueTime(kind Kind, given time.Time) time.Time {
	if allowed := timeAllowed(kind); allowed > 0 && (given.IsZero() || time.Until(given) > allowed) {
		return time.Now().Add(allowed)
	}
	return given
}
