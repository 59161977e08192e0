//go:build peer

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"path/filepath"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

// A partition is the first of a simulated sector's, ready for both provers.
type partition struct {
	name    string
	inputs  []fr.Element
	key     *keys.ProvingKey
	witness *r1cs.Witness
	peerKey peerKey
	dense   *denseWitness
}

// loadPartition does all that needs no kernel and no room on the card.
func loadPartition(ctx context.Context, dev backend.Device, opts options) (*partition, error) {
	id, err := fil.ParseCircuit(opts.circuit)
	if err != nil {
		return nil, err
	}
	circuit, err := circuits.Compile(id)
	if err != nil {
		return nil, err
	}
	sys, path := (*r1cs.Handle)(circuit).System(), filepath.Join(opts.params, id.ParamsFile())
	key, err := openKey(ctx, path, sys, opts.derived)
	if err != nil {
		return nil, err
	}
	p := &partition{name: fmt.Sprintf("%s, %s key", id.ID(), key.Form()), key: key}

	log.Printf("making a witness for %s", id)
	job, err := simulate.Task(ctx, simulate.Spec{Proof: id.Usual(), MinerID: 1000, SectorNumber: 1})
	if err != nil {
		return nil, err
	}
	buf, err := allocPinned(dev, sys.WitnessBytes())
	if err != nil {
		return nil, err
	}
	assigned, err := circuit.Assign(ctx, job.Definitions[0], synth.AssignOptions{Buffer: buf})
	if err != nil {
		return nil, err
	}
	p.inputs, p.witness = job.Inputs[0], (*r1cs.WitnessHandle)(assigned).Witness()
	if p.dense, err = expand(ctx, dev, sys, p.witness); err != nil {
		return nil, err
	}

	log.Printf("the peer is reading %s", path)
	p.peerKey, err = loadPeerKey(path)
	return p, err
}

// openKey returns kiln's view of the key file. The derived form of a development
// key follows from the trapdoor, so it needs no file of its own.
func openKey(ctx context.Context, path string, sys *r1cs.System, derived bool) (*keys.ProvingKey, error) {
	key, err := keys.Open(path, sys)
	switch {
	case err != nil || !derived:
		return key, err
	case !key.VerifyingKey().Insecure():
		return key.OpenDerived(ctx, keys.DerivedPath(path))
	}
	if key, err = keys.Development(ctx, sys); err != nil {
		return nil, err
	}
	return key.PreferDerived(ctx)
}

// compare times kiln, and then the peer on a batch and on one partition. The batch
// goes first and warms the peer up, since it can best absorb that cost.
func (p *partition) compare(ctx context.Context, dev backend.Device, batch int, results table) error {
	blindings := make([]snark.Blinding, batch)
	for i := range blindings {
		var err error
		if blindings[i], err = snark.RandomBlinding(); err != nil {
			return err
		}
	}
	proof, ours, err := p.timeKiln(ctx, dev, blindings[0])
	if err != nil {
		return fmt.Errorf("kiln's partition: %w", err)
	}
	for _, count := range []int{batch, 1} {
		theirs, err := p.timePeer(blindings[:count], proof)
		if err != nil {
			return fmt.Errorf("the peer's partition: %w", err)
		}
		results.add(fmt.Sprintf("%s, peer's batch of %d", p.name, count), ours, theirs/time.Duration(count))
	}
	return nil
}

// timeKiln returns a verified proof, and the better time of two. The key leaves the
// card again before the peer runs.
func (p *partition) timeKiln(ctx context.Context, dev backend.Device, blinding snark.Blinding) (proof snark.Proof, best time.Duration, err error) {
	key, err := dev.LoadKey(ctx, backend.KeyRequest{Key: p.key.Spec(), Slots: 1})
	if err != nil {
		return proof, 0, err
	}
	defer key.Close()
	best = math.MaxInt64
	for range 2 {
		start := time.Now()
		sums, err := compute(ctx, key, p.witness)
		if err != nil {
			return proof, 0, err
		}
		proof = p.key.VerifyingKey().Assemble(sums, blinding)
		best = min(best, time.Since(start))
		if err := p.key.VerifyingKey().Verify(proof, p.inputs); err != nil {
			return proof, 0, err
		}
	}
	return proof, best, nil
}

func compute(ctx context.Context, key backend.Key, w *r1cs.Witness) (snark.Sums, error) {
	run := key.Enqueue(w.Buffer, backend.RunOptions{SumUnused: true})
	defer run.Release()
	if err := run.Upload(); err != nil {
		return nil, err
	}
	if err := run.Compute(ctx, backend.ComputeOptions{}); err != nil {
		return nil, err
	}
	return run.Collect()
}

// timePeer times one call, verifies its proofs, and checks that the first is kiln's.
func (p *partition) timePeer(blindings []snark.Blinding, want snark.Proof) (time.Duration, error) {
	proofs, elapsed, err := p.peerKey.prove(p.key.System(), p.dense, blindings)
	if err != nil {
		return 0, err
	}
	for _, proof := range proofs {
		if err := p.key.VerifyingKey().Verify(proof, p.inputs); err != nil {
			return 0, err
		}
	}
	if proofs[0] != want {
		return 0, errors.New("its proof differs from kiln's under the same r and s")
	}
	return elapsed, nil
}
