package engine

import (
	"context"
	"errors"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

// A prover is the mathematics that the host does for one key. The pipeline sees
// nothing else of it, so simulations can put something cheaper in its place.
type prover interface {
	system() *r1cs.System
	isInsecure() bool
	load(ctx context.Context, device backend.Device, request backend.KeyRequest) (backend.Key, error)
	assign(ctx context.Context, partition Partition, buf []byte, threads int) (*r1cs.Witness, error)
	// check says which constraint a witness does not satisfy.
	check(ctx context.Context, w *r1cs.Witness) error
	// finish assembles a proof and verifies it. A nil blinding is drawn at random,
	// and then the sums need no B1.
	finish(sums *snark.Sums, blinding *snark.Blinding, inputs []fr.Element) (groth16.Proof, error)
}

type groth16Prover struct {
	circuit *synth.Circuit
	key     *keys.ProvingKey
}

func openProver(ctx context.Context, spec Key) (_ prover, err error) {
	defer catch(&err)
	circuit, key, err := spec.Open(ctx)
	if err != nil {
		return nil, err
	}
	if circuit == nil || key == nil {
		return nil, errors.New("its Open returned no circuit or no key")
	}
	p := &groth16Prover{circuit, (*keys.ProvingKey)(key)}
	if a, b := p.system(), (*r1cs.Handle)(circuit).System(); a.Rows != b.Rows || a.Inputs != b.Inputs || a.Aux != b.Aux || a.WideAux != b.WideAux {
		return nil, errors.New("its Open returned the key of another circuit")
	}
	return p, nil
}

func (p *groth16Prover) system() *r1cs.System { return p.key.System() }

func (p *groth16Prover) isInsecure() bool { return p.key.VerifyingKey().Insecure() }

func (p *groth16Prover) load(ctx context.Context, device backend.Device, request backend.KeyRequest) (backend.Key, error) {
	return p.key.Load(ctx, device, request)
}

func (p *groth16Prover) assign(ctx context.Context, partition Partition, buf []byte, threads int) (*r1cs.Witness, error) {
	w, err := p.circuit.Assign(ctx, partition.Define, synth.AssignOptions{Buffer: buf, Parallelism: threads})
	if err != nil {
		return nil, err
	}
	return (*r1cs.WitnessHandle)(w).Witness(), nil
}

func (p *groth16Prover) check(ctx context.Context, w *r1cs.Witness) error {
	return p.circuit.Check(ctx, (*synth.Witness)(r1cs.NewWitnessHandle(p.system(), w)))
}

func (p *groth16Prover) finish(sums *snark.Sums, blinding *snark.Blinding, inputs []fr.Element) (_ groth16.Proof, err error) {
	vk := p.key.VerifyingKey()
	var proof snark.Proof
	if blinding != nil {
		proof = vk.Assemble(sums, *blinding)
	} else if proof, err = vk.AssembleRandom(sums); err != nil {
		return groth16.Proof{}, err
	}
	return groth16.Proof(proof), vk.Verify(proof, inputs)
}

// publicInputs returns a view of a witness's inputs, without ONE.
func publicInputs(sys *r1cs.System, w *r1cs.Witness) []fr.Element { return w.Wide[1:sys.Inputs] }
