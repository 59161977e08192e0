// Package circuitjob is the front end for the circuits of package synth and the keys of
// package groth16.
package circuitjob

import (
	"context"
	"errors"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

// A Job is a frontend.Job.
type Job struct {
	OpenKey   func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error)
	Instances []Instance
	// PlainOnCPU makes the CPU compute a development key's points, and keeps the key from being derived.
	PlainOnCPU bool
	// Blinding, if set, fixes r and s. Otherwise they are random, and the sums need no B1.
	Blinding *snark.Blinding
}

// An Instance is an engine.Partition.
type Instance struct {
	Define synth.Definition
	Inputs []fr.Element
}

// Partitions implements frontend.Job.
func (j *Job) Partitions() int { return len(j.Instances) }

// KeyOwner implements frontend.Job. The key's name alone identifies it.
func (j *Job) KeyOwner() any { return nil }

// Open implements frontend.Job.
func (j *Job) Open(ctx context.Context, options frontend.OpenOptions) (*frontend.Key, error) {
	circuit, opened, err := j.OpenKey(ctx)
	if err != nil {
		return nil, err
	}
	if circuit == nil || opened == nil {
		return nil, errors.New("its Open returned no circuit or no key")
	}
	points := (*keys.ProvingKey)(opened)
	if a, b := points.System(), (*r1cs.Handle)(circuit).System(); a.Rows != b.Rows || a.Inputs != b.Inputs || a.Aux != b.Aux || a.WideAux != b.WideAux {
		return nil, errors.New("its Open returned the key of another circuit")
	}
	if options.Derived && !j.PlainOnCPU {
		if points, err = points.PreferDerived(ctx); err != nil {
			return nil, err
		}
	}
	k := &frontend.Key{
		KeySpec: *points.Spec(), Data: &key{circuit, points.VerifyingKey()}, Insecure: points.VerifyingKey().Insecure(), Form: points.Form().String(),
	}
	if points.Form() != snark.Plain {
		k.DerivedFrom = points.DerivedName()
	}
	if j.PlainOnCPU {
		keys.ComputeOn(cpu.Open(), &k.KeySpec)
	}
	return k, nil
}

// Assign implements frontend.Job. It checks that the witness is for the statement that the
// caller expects.
func (j *Job) Assign(ctx context.Context, opened *frontend.Key, partition int, buf []byte, threads int) (frontend.Witness, error) {
	k, instance := opened.Data.(*key), j.Instances[partition]
	values, err := k.circuit.Assign(ctx, instance.Define, synth.AssignOptions{Buffer: buf, Parallelism: threads})
	if err != nil {
		return nil, err
	}
	w := &witness{k, values, j.Blinding}
	if instance.Inputs == nil {
		return w, nil
	}
	assigned := values.PublicInputs()
	if len(assigned) != len(instance.Inputs) {
		return nil, fmt.Errorf("%d public inputs are given, but the circuit has %d", len(instance.Inputs), len(assigned))
	}
	for i := range assigned {
		if assigned[i] != instance.Inputs[i] {
			return nil, fmt.Errorf("public input %d is %v in the witness, not %v", i, &assigned[i], &instance.Inputs[i])
		}
	}
	return w, nil
}

type key struct {
	circuit   *synth.Circuit
	verifying *snark.VerifyingKey
}

type witness struct {
	*key
	values   *synth.Witness
	blinding *snark.Blinding
}

func (w *witness) Finish(sums [][]byte) (_ []byte, err error) {
	var proof snark.Proof
	if w.blinding != nil {
		proof = w.verifying.Assemble(sums, *w.blinding)
	} else if proof, err = w.verifying.AssembleRandom(sums); err != nil {
		return nil, err
	}
	return proof[:], w.verifying.Verify(proof, w.values.PublicInputs())
}

func (w *witness) Check(ctx context.Context) error { return w.circuit.Check(ctx, w.values) }
