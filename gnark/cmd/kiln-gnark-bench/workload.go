package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"

	"github.com/kilnzk/kiln/gnark/internal/insecure"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

// A family is a circuit of any number of units.
type family struct {
	sample  func(units int) samples.Sample
	unitsOf func(constraint.ConstraintSystem) int
}

var (
	curves   = map[string]ecc.ID{"bn254": ecc.BN254, "bls12-381": ecc.BLS12_381}
	families = map[string]family{
		"merkle": {
			func(trees int) samples.Sample { return samples.Merkle(trees, 20, 0) },
			func(ccs constraint.ConstraintSystem) int { return ccs.GetNbPublicVariables() - 1 },
		},
		"sha256": {
			func(blocks int) samples.Sample { return samples.SHA256(blocks, 0) },
			func(ccs constraint.ConstraintSystem) int { return (ccs.GetNbSecretVariables() + 63) / 64 },
		},
	}
)

// A workload is a circuit, its keys, and the witnesses that proofs take in turn.
type workload struct {
	ccs       constraint.ConstraintSystem
	pk        groth16.ProvingKey
	vk        groth16.VerifyingKey
	witnesses [4]witness.Witness
}

func newWorkload(o *options) (*workload, error) {
	curve, isCurve := curves[o.curve]
	f, isFamily := families[o.circuit]
	if !isCurve || !isFamily {
		return nil, fmt.Errorf("there is no circuit %q on curve %q; see -help", o.circuit, o.curve)
	}
	w := &workload{ccs: groth16.NewCS(curve), pk: groth16.NewProvingKey(curve), vk: groth16.NewVerifyingKey(curve)}
	path, err := filepath.Join(o.keys, fmt.Sprintf("%s-%s-%d.insecure", o.circuit, o.curve, o.logSize)), fs.ErrNotExist
	if o.keys != "" {
		err = w.read(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		if w.ccs, err = f.fill(curve, 1<<o.logSize); err == nil {
			w.pk, w.vk, err = insecure.Setup(w.ccs)
		}
		if err == nil && o.keys != "" {
			err = w.write(path)
		}
	}
	for seed := 0; err == nil && seed < len(w.witnesses); seed++ {
		w.witnesses[seed], err = f.sample(f.unitsOf(w.ccs)).Witness(curve, uint64(seed))
	}
	return w, err
}

// fill compiles about the largest of the family that has at most so many constraints.
func (f family) fill(curve ecc.ID, limit int) (constraint.ConstraintSystem, error) {
	ccs, err := f.sample(1).Compile(curve)
	if err != nil {
		return nil, err
	}
	least := ccs.GetNbConstraints()
	if least > limit {
		return nil, fmt.Errorf("the circuit has at least %d constraints; raise -log-size", least)
	}
	// The size is nearly linear in the units, so one guess is usually enough.
	for units, probe := 3, true; ; probe = false {
		if ccs, err = f.sample(units).Compile(curve); err != nil {
			return nil, err
		}
		size := ccs.GetNbConstraints()
		if size <= limit && !probe {
			return ccs, nil
		}
		units = 1 + (units-1)*(limit-least)/(size-least)
	}
}

// The file holds the system, the verifying key and the proving key, each as gnark writes it.
func (w *workload) write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	buffered := bufio.NewWriter(file)
	_, systemErr := w.ccs.WriteTo(buffered)
	_, keyErr := w.vk.WriteRawTo(buffered)
	if err := errors.Join(systemErr, keyErr, w.pk.WriteDump(buffered), buffered.Flush(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (w *workload) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	for _, part := range []io.ReaderFrom{w.ccs, w.vk} {
		if err == nil {
			_, err = part.ReadFrom(buffered)
		}
	}
	if err == nil {
		err = w.pk.ReadDump(buffered)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w; remove it to have it made again", path, err)
	}
	return nil
}
