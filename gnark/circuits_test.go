package gnark

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	blsmpc "github.com/consensys/gnark/backend/groth16/bls12-381/mpcsetup"
	bn254mpc "github.com/consensys/gnark/backend/groth16/bn254/mpcsetup"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	bn254cs "github.com/consensys/gnark/constraint/bn254"
	"github.com/consensys/gnark/frontend"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/insecure"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

// TestStandardCircuits takes each circuit with no commitment if it can have none, one and three.
// The last also has every kind of key.
func TestStandardCircuits(t *testing.T) {
	e := newEngine(t, engine.Config{})
	for _, c := range []struct {
		name        string
		commitments int
		sample      samples.Sample
		quick       bool
	}{
		{"merkle", 0, samples.Merkle(1, 1, 0), true},
		{"merkle", 1, samples.Merkle(1, 2, 1), false},
		{"merkle", 3, samples.Merkle(2, 3, 3), false},
		{"emulated", 1, samples.Emulated(0), false},
		{"emulated", 3, samples.Emulated(2), true},
		{"eddsa", 0, samples.EdDSA(1, 0), false},
		{"eddsa", 1, samples.EdDSA(1, 1), false},
		{"eddsa", 3, samples.EdDSA(1, 3), false},
		{"sha256", 1, samples.SHA256(1, 0), false},
		{"sha256", 3, samples.SHA256(1, 2), false},
	} {
		t.Run(fmt.Sprint(c.name, "-", c.commitments), func(t *testing.T) {
			if !c.quick && !full() {
				t.Skip("KILN_GNARK_FULL is not set")
			}
			onBothCurves(t, func(t *testing.T, curve ecc.ID) {
				f := setUp(t, curve, c.sample)
				require.Len(t, f.ccs.GetCommitments().CommitmentIndexes(), c.commitments)
				assert.Error(t, f.verify(f.mustProve(t, f.prover(t, e)), 2), "the proof holds for another statement")
				if full() && c.commitments == 3 {
					f.proveUnderOtherKeys(t, e)
				}
			})
		})
	}
}

func (f *fixture) proveUnderOtherKeys(t *testing.T, e *engine.Engine) {
	for name, format := range keyFormats {
		t.Run(name, func(t *testing.T) {
			read := f.readBack(t, format)
			read.mustProve(t, read.prover(t, e))
		})
	}
	t.Run("ceremony", func(t *testing.T) {
		if f.ccs.GetNbConstraints() > 1<<14 && os.Getenv("KILN_GNARK_FULL") != "ceremony" {
			t.Skip("gnark's MPC setup is slow at this size; KILN_GNARK_FULL=ceremony runs it")
		}
		f.holdCeremony(t, 1)
		f.mustProve(t, f.prover(t, e))
	})
}

func TestGPUOddShapes(t *testing.T) {
	type wires = []frontend.Variable
	e := newEngine(t, engine.Config{})
	for name, sample := range map[string]samples.Sample{
		"one constraint": fixed([]any{4}, []any{4}, func(api frontend.API, public, secret wires) {
			api.AssertIsEqual(public[0], secret[0])
		}),
		"no public input": fixed(nil, []any{3, 9}, func(api frontend.API, _, secret wires) {
			api.AssertIsEqual(api.Mul(secret[0], secret[0]), secret[1])
		}),
		"no secret": fixed([]any{1}, nil, func(api frontend.API, public, _ wires) { api.AssertIsBoolean(public[0]) }),
		"unused wires and zeros": fixed([]any{7, 0}, []any{8, 0, 9}, func(api frontend.API, public, secret wires) {
			api.AssertIsEqual(api.Mul(secret[1], secret[1], secret[1]), public[1])
		}),
		"a commitment to a public input and an unused wire": fixed([]any{7}, []any{8}, func(api frontend.API, public, secret wires) {
			commitment, _ := api.(frontend.Committer).Commit(public[0], secret[0])
			api.AssertIsDifferent(commitment, 0)
		}),
		"three commitments": committing(3),
	} {
		t.Run(name, func(t *testing.T) {
			onBothCurves(t, func(t *testing.T, curve ecc.ID) {
				f := setUp(t, curve, sample)
				f.mustProve(t, f.prover(t, e))
			})
		})
	}
}

func TestNoConstraint(t *testing.T) {
	f := setUp(t, ecc.BN254, fixed([]any{1}, []any{2}, func(frontend.API, []frontend.Variable, []frontend.Variable) {}))
	f.mustProve(t, f.prover(t, newEngine(t, engine.Config{})))
}

// A keyFormat is one of gnark's ways to write a proving key and read it again.
type keyFormat struct {
	write func(groth16.ProvingKey, io.Writer) error
	read  func(groth16.ProvingKey, io.Reader) error
}

func uncounted[S any](f func(groth16.ProvingKey, S) (int64, error)) func(groth16.ProvingKey, S) error {
	return func(pk groth16.ProvingKey, stream S) error {
		_, err := f(pk, stream)
		return err
	}
}

var keyFormats = map[string]keyFormat{
	"ReadFrom":       {uncounted(groth16.ProvingKey.WriteTo), uncounted(groth16.ProvingKey.ReadFrom)},
	"UnsafeReadFrom": {uncounted(groth16.ProvingKey.WriteRawTo), uncounted(groth16.ProvingKey.UnsafeReadFrom)},
	"ReadDump":       {groth16.ProvingKey.WriteDump, groth16.ProvingKey.ReadDump},
}

// readBack returns the fixture as it comes back from its three files.
func (f *fixture) readBack(t *testing.T, format keyFormat) *fixture {
	t.Helper()
	read := &fixture{f.sample, f.curve, groth16.NewCS(f.curve), groth16.NewProvingKey(f.curve), groth16.NewVerifyingKey(f.curve)}
	var file bytes.Buffer
	require.NoError(t, format.write(f.pk, &file))
	require.NoError(t, format.read(read.pk, &file))
	for from, to := range map[io.WriterTo]io.ReaderFrom{f.ccs: read.ccs, f.vk: read.vk} {
		file.Reset()
		_, err := from.WriteTo(&file)
		require.NoError(t, err)
		_, err = to.ReadFrom(&file)
		require.NoError(t, err)
	}
	return read
}

func TestKeysFromFiles(t *testing.T) {
	e := newEngine(t, engine.Config{})
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		for _, sample := range []samples.Sample{cubic(5), samples.Lookup(4), committing(3)} {
			f := setUp(t, curve, sample)
			for _, format := range keyFormats {
				read := f.readBack(t, format)
				assert.NoError(t, f.verify(read.mustProve(t, read.prover(t, e)), 1))
			}
		}
	})
}

// holdCeremony replaces the keys with those of gnark's MPC setup, whose first phase has so many
// times the domain that the circuit needs. Sealing a phase contributes to it.
func (f *fixture) holdCeremony(t *testing.T, oversize uint64) {
	t.Helper()
	domain, beacon := oversize*ecc.NextPowerOfTwo(uint64(f.ccs.GetNbConstraints())), []byte("beacon")
	var err error
	switch ccs := f.ccs.(type) {
	case *bn254cs.R1CS:
		f.pk, f.vk, err = bn254mpc.VerifyPhase2(ccs, new(bn254mpc.NewPhase1(domain).Seal(beacon)), beacon)
	case *blscs.R1CS:
		f.pk, f.vk, err = blsmpc.VerifyPhase2(ccs, new(blsmpc.NewPhase1(domain).Seal(beacon)), beacon)
	}
	require.NoError(t, err)
}

func TestKeysFromACeremony(t *testing.T) {
	e := newEngine(t, engine.Config{})
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		for commitments, oversize := range map[int]uint64{0: 4, 1: 1, 3: 2} {
			f := compile(t, curve, committing(commitments))
			f.holdCeremony(t, oversize)
			f.mustProve(t, f.prover(t, e))
		}
	})
}

func TestTheBenchmarksKeysAreValid(t *testing.T) {
	e := newEngine(t, engine.Config{})
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		for _, sample := range []samples.Sample{committing(0), committing(3), samples.Lookup(80)} {
			f := compile(t, curve, sample)
			var err error
			f.pk, f.vk, err = insecure.Setup(f.ccs)
			require.NoError(t, err)
			f.mustProve(t, f.prover(t, e))
			gnarks, err := groth16.Prove(f.ccs, f.pk, f.witness(t))
			require.NoError(t, err)
			assert.NoError(t, f.verify(gnarks, 1))
		}
	})
}
