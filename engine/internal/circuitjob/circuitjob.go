// Package circuitjob adapts the circuits of package synth and the keys of package groth16
// to the engine's scheme.
package circuitjob

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/scheme"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

// A Job is a scheme.Job.
type Job struct {
	OpenKey   func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error)
	Instances []Instance
	// PlainKey ignores the key's derived form.
	PlainKey bool
	// HostKey has the CPU compute a development key's points, not the device that loads it.
	HostKey bool
	// Blinding, if set, fixes r and s. Otherwise they are random, and the sums need no B1.
	Blinding *snark.Blinding
}

// An Instance is an engine.Partition.
type Instance struct {
	Define synth.Definition
	Inputs []fr.Element
}

// Partitions implements scheme.Job.
func (j *Job) Partitions() int { return len(j.Instances) }

// Open implements scheme.Job.
func (j *Job) Open(ctx context.Context, devices []backend.Device) (scheme.Key, error) {
	circuit, opened, err := j.OpenKey(ctx)
	if err != nil {
		return nil, err
	}
	if circuit == nil || opened == nil {
		return nil, errors.New("its Open returned no circuit or no key")
	}
	k := &key{circuit: circuit, points: (*keys.ProvingKey)(opened), onHost: j.HostKey}
	if a, b := k.points.System(), (*r1cs.Handle)(circuit).System(); a.Rows != b.Rows || a.Inputs != b.Inputs || a.Aux != b.Aux || a.WideAux != b.WideAux {
		return nil, errors.New("its Open returned the key of another circuit")
	}
	takesOnlyPlain := func(dev backend.Device) bool {
		_, derives := dev.(snark.Deriver)
		return !derives
	}
	if !j.PlainKey && !slices.ContainsFunc(devices, takesOnlyPlain) {
		k.points, err = k.points.PreferDerived(ctx)
	}
	return k, err
}

// Assign implements scheme.Job. It checks that the witness is for the statement that the
// caller expects.
func (j *Job) Assign(ctx context.Context, opened scheme.Key, partition int, buf []byte, threads int) (scheme.Witness, error) {
	k, instance := opened.(*key), j.Instances[partition]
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
	circuit *synth.Circuit
	points  *keys.ProvingKey
	onHost  bool
}

func (k *key) Info() scheme.KeyInfo {
	sys := k.points.System()
	info := scheme.KeyInfo{
		WitnessBytes: sys.WitnessBytes(), Small: sys.LogDomain() <= scheme.SmallLogDomain,
		Insecure: k.points.VerifyingKey().Insecure(), Form: k.points.Form().String(),
	}
	if k.points.Form() != snark.Plain {
		info.DerivedFrom = k.points.DerivedName()
	}
	return info
}

func (k *key) Plan(dev backend.Device, request backend.KeyRequest) (backend.Placement, error) {
	return k.points.Plan(dev, request)
}

func (k *key) Load(ctx context.Context, dev backend.Device, request backend.KeyRequest) (backend.Key, error) {
	if k.onHost {
		dev = hostMultiplied{dev}
	}
	return k.points.Load(ctx, dev, request)
}

type hostMultiplied struct{ backend.Device }

func (hostMultiplied) NewMultiplier() (snark.Multiplier, error) { return cpu.Open().NewMultiplier() }

type witness struct {
	key      *key
	values   *synth.Witness
	blinding *snark.Blinding
}

func (w *witness) Stage(loaded backend.Key, grouping backend.Grouping) backend.Run {
	return loaded.Stage((*r1cs.WitnessHandle)(w.values).Witness(), backend.StageOptions{SkipB1: w.blinding == nil, Grouping: grouping})
}

func (w *witness) Collect(run backend.Run) (scheme.Result, error) {
	sums, err := run.Collect()
	return &result{w, sums}, err
}

func (w *witness) Check(ctx context.Context) error { return w.key.circuit.Check(ctx, w.values) }

type result struct {
	of   *witness
	sums snark.Sums
}

func (r *result) Finish() (_ []byte, err error) {
	vk := r.of.key.points.VerifyingKey()
	var proof snark.Proof
	if blinding := r.of.blinding; blinding != nil {
		proof = vk.Assemble(&r.sums, *blinding)
	} else if proof, err = vk.AssembleRandom(&r.sums); err != nil {
		return nil, err
	}
	return proof[:], vk.Verify(proof, r.of.values.PublicInputs())
}

func (r *result) Equal(other scheme.Result) bool { return r.sums.Equal(&other.(*result).sums) }
