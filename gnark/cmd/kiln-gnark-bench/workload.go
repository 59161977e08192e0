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
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/gnark/internal/insecure"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

// A family is a circuit of any number of units.
type family func(units int) samples.Sample

var (
	curves   = map[string]ecc.ID{"bls12-381": ecc.BLS12_381, "bn254": ecc.BN254}
	families = map[string]family{
		"merkle": func(trees int) samples.Sample { return samples.Merkle(trees, 20, 0) },
		"poseidon": func(permutations int) samples.Sample {
			return samples.Poseidon(max(1, permutations/32), min(permutations, 32))
		},
		"sha256": func(blocks int) samples.Sample { return samples.SHA256(blocks, 0) },
		"keccak": samples.Keccak,
		"ecdsa":  samples.ECDSA,
		"eddsa":  func(signatures int) samples.Sample { return samples.EdDSA(signatures, 0) },
		"lookup": func(units int) samples.Sample { return samples.Lookup(64 * units) },
	}
)

// A workload is a circuit, its keys, and the witnesses that proofs take in turn.
type workload struct {
	curve     ecc.ID
	ccs       constraint.ConstraintSystem
	pk        groth16.ProvingKey
	vk        groth16.VerifyingKey
	witnesses [4]witness.Witness
}

func emptyWorkload(curve ecc.ID) *workload {
	w := &workload{curve: curve, ccs: groth16.NewCS(curve), pk: groth16.NewProvingKey(curve), vk: groth16.NewVerifyingKey(curve)}
	for i := range w.witnesses {
		w.witnesses[i], _ = witness.New(curve.ScalarField()) // fails only for a field that gnark lacks
	}
	return w
}

func newWorkload(o *options) (*workload, error) {
	w := emptyWorkload(curves[o.curve])
	if _, err := os.Stat(o.folder()); o.keys != "" && !errors.Is(err, fs.ErrNotExist) {
		return w, w.read(o.folder())
	}
	err := w.make(families[o.circuit], 1<<o.logSize)
	if err == nil && o.keys != "" {
		err = w.write(o.folder())
	}
	return w, err
}

// make compiles about the largest of the family that has at most limit constraints.
func (w *workload) make(f family, limit int) (err error) {
	if w.ccs, err = f(1).Compile(w.curve); err != nil {
		return err
	}
	least, units := w.ccs.GetNbConstraints(), 3
	if least > limit {
		return fmt.Errorf("the circuit has at least %d constraints; raise -log-size", least)
	}
	// The size is nearly linear in the units, so one guess is usually enough.
	for probe := true; ; probe = false {
		if w.ccs, err = f(units).Compile(w.curve); err != nil {
			return err
		}
		size := w.ccs.GetNbConstraints()
		if size <= limit && !probe {
			break
		}
		units = 1 + (units-1)*(limit-least)/(size-least)
	}
	for seed := range w.witnesses {
		if w.witnesses[seed], err = f(units).Witness(w.curve, uint64(seed)); err != nil {
			return err
		}
	}
	w.pk, w.vk, err = insecure.Setup(w.ccs)
	return err
}

// The files of a workload's folder, each as gnark writes it.
const systemFile, provingKeyFile, verifyingKeyFile, witnessFile = "system", "proving-key", "verifying-key", "witness-"

// dump is a proving key in its fastest format.
type dump struct{ groth16.ProvingKey }

func (d dump) WriteTo(w io.Writer) (int64, error)  { return 0, d.WriteDump(w) }
func (d dump) ReadFrom(r io.Reader) (int64, error) { return 0, d.ReadDump(r) }

type part interface {
	io.WriterTo
	io.ReaderFrom
}

// eachFile calls do for all the workload's parts at once.
func (w *workload) eachFile(folder string, do func(path string, p part) error) error {
	parts := map[string]part{systemFile: w.ccs, provingKeyFile: dump{w.pk}, verifyingKeyFile: w.vk}
	for i, full := range w.witnesses {
		parts[fmt.Sprint(witnessFile, i)] = full
	}
	var files errgroup.Group
	for name, p := range parts {
		files.Go(func() error { return do(filepath.Join(folder, name), p) })
	}
	return files.Wait()
}

func (w *workload) write(folder string) error {
	partial := folder + ".partial"
	if err := os.MkdirAll(partial, 0o777); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := w.eachFile(partial, writePart); err != nil {
		return err
	}
	return os.Rename(partial, folder)
}

func (w *workload) read(folder string) error { return w.eachFile(folder, readPart) }

func writePart(path string, p part) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	_, err = p.WriteTo(buffered)
	return errors.Join(err, buffered.Flush(), file.Close())
}

func readPart(path string, p part) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := p.ReadFrom(bufio.NewReader(file)); err != nil {
		return fmt.Errorf("reading %s: %w; remove its folder to have it made again", path, err)
	}
	return nil
}

// verify checks a proof of one of the witnesses.
func (w *workload) verify(proof groth16.Proof, full witness.Witness) error {
	public, err := full.Public()
	if err != nil {
		return err
	}
	return groth16.Verify(proof, w.vk, public)
}
