package engine_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/synth"
)

// The tests in this file make real proofs, of a tiny circuit.

// cube proves knowledge of a cube root of the public input.
func cube(root, cube uint64) synth.Definition {
	return func(b *synth.Builder) {
		x := b.Num(fr.NewElement(root))
		b.AssertEqual(b.Mul(b.Mul(x, x), x), b.Input(fr.NewElement(cube)))
	}
}

var cubeCircuit = sync.OnceValues(func() (*synth.Circuit, error) { return synth.Compile(cube(0, 0)) })

var cubeProvingKey = sync.OnceValues(func() (*groth16.ProvingKey, error) {
	circuit, err := cubeCircuit()
	if err != nil {
		return nil, err
	}
	return groth16.DevelopmentKey(context.Background(), circuit)
})

var cubeKey = engine.Key{Name: "cube", Open: func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
	circuit, _ := cubeCircuit()
	pk, err := cubeProvingKey()
	return circuit, pk, err
}}

func cubeJob(roots ...uint64) engine.Job {
	job := engine.Job{Key: cubeKey}
	for _, root := range roots {
		job.Partitions = append(job.Partitions, engine.Partition{Define: cube(root, root*root*root)})
	}
	return job
}

func verifyCubes(t *testing.T, result engine.Result, roots ...uint64) {
	t.Helper()
	pk, err := cubeProvingKey()
	require.NoError(t, err)
	require.Len(t, result.Proofs, len(roots))
	for i, root := range roots {
		assert.NoError(t, pk.VerifyingKey().Verify(result.Proofs[i], []fr.Element{fr.NewElement(root * root * root)}))
	}
}

func start(t *testing.T, cfg engine.Config, hooks *testhook.Hooks) *engine.Engine {
	t.Helper()
	e, err := engine.New(testhook.With(t.Context(), hooks), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	return e
}

func startOnCPU(t *testing.T) *engine.Engine {
	return start(t, engine.Config{Backend: engine.CPU}, new(testhook.Hooks))
}

func TestZeroConfigProvesInOrder(t *testing.T) {
	e := start(t, engine.Config{}, new(testhook.Hooks))
	result, err := e.Prove(t.Context(), cubeJob(2, 3, 4, 5, 6))
	require.NoError(t, err)
	verifyCubes(t, result, 2, 3, 4, 5, 6)
	assert.Positive(t, result.Timings.Compute)
}

func TestLogNamesTheBackendAndTheInsecureKey(t *testing.T) {
	var log bytes.Buffer
	e := start(t, engine.Config{Backend: engine.CPU, Logger: slog.New(slog.NewTextHandler(&log, nil))}, new(testhook.Hooks))
	_, err := e.Preload(t.Context(), cubeKey)
	require.NoError(t, err)
	require.NoError(t, e.Close())
	assert.Equal(t, engine.CPU, e.Backend())
	assert.Contains(t, log.String(), "backend=cpu")
	assert.Contains(t, log.String(), "insecure development key")
}

func TestBlindingIsRandomUnlessFixed(t *testing.T) {
	card := fake.New(fake.Options{})
	e := start(t, engine.Config{MemoryBudget: 32 << 20}, &testhook.Hooks{Devices: []backend.Device{card}})
	random, err := e.Prove(t.Context(), cubeJob(3, 3))
	require.NoError(t, err)
	assert.NotEqual(t, random.Proofs[0], random.Proofs[1])
	verifyCubes(t, random, 3, 3)
	assert.Zero(t, card.Stats().RunsWithB1)

	blinding := snark.Blinding{R: fr.NewElement(5), S: fr.NewElement(6)}
	fixed, err := e.Prove(testhook.WithBlinding(t.Context(), &blinding), cubeJob(3, 3))
	require.NoError(t, err)
	assert.Equal(t, fixed.Proofs[0], fixed.Proofs[1])
	verifyCubes(t, fixed, 3, 3)
	assert.Equal(t, 2, card.Stats().RunsWithB1)
}

func TestBadInputIsNamed(t *testing.T) {
	e := startOnCPU(t)
	second := func(p engine.Partition) engine.Job {
		job := cubeJob(2)
		job.Partitions = append(job.Partitions, p)
		return job
	}
	for message, job := range map[string]engine.Job{
		"no partitions":                 {Key: cubeKey},
		"both Name and Open":            {Partitions: cubeJob(2).Partitions},
		"unknown priority 7":            {Key: cubeKey, Priority: 7, Partitions: cubeJob(2).Partitions},
		"partition 1 has no definition": second(engine.Partition{}),
		"public input 0 is 27":          second(engine.Partition{Define: cube(3, 27), Inputs: []fr.Element{fr.NewElement(28)}}),
		"2 public inputs are given":     second(engine.Partition{Define: cube(3, 27), Inputs: make([]fr.Element, 2)}),
		"no such value":                 second(engine.Partition{Define: func(*synth.Builder) { panic("no such value") }}),
	} {
		_, err := e.Prove(t.Context(), job)
		require.ErrorIs(t, err, engine.ErrBadInput, message)
		assert.ErrorContains(t, err, message)
	}

	_, err := e.Prove(t.Context(), second(engine.Partition{Define: cube(3, 28)}))
	require.ErrorIs(t, err, engine.ErrBadInput)
	var unsatisfied *synth.UnsatisfiedError
	require.ErrorAs(t, err, &unsatisfied)
	assert.Equal(t, 2, unsatisfied.Constraint)
}

func TestBadKeyIsNamedAndOpenedAfresh(t *testing.T) {
	circuit, pk, err := cubeKey.Open(t.Context())
	require.NoError(t, err)
	dir := t.TempDir()
	path := filepath.Join(dir, "cube.params")
	require.NoError(t, pk.WriteFile(t.Context(), filepath.Join(dir, "good")))
	good, err := os.ReadFile(filepath.Join(dir, "good"))
	require.NoError(t, err)

	job := cubeJob(2, 3)
	job.Key = engine.Key{Name: "file", Open: func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
		pk, err := groth16.OpenProvingKey(path, circuit)
		return circuit, pk, err
	}}
	e := startOnCPU(t)
	_, err = e.Prove(t.Context(), job)
	require.ErrorIs(t, err, engine.ErrBadKey)
	require.ErrorIs(t, err, fs.ErrNotExist)

	h := len(pk.VerifyingKey().Bytes()) + 4
	flipped := bytes.Clone(good)
	flipped[h+50] ^= 1
	replaced := bytes.Clone(good) // every point is on the curve, so only a proof shows the damage
	copy(replaced[h:h+96], good[h+96:])
	for message, data := range map[string][]byte{"cube.params": flipped, "same invalid proof": replaced} {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		_, err = e.Prove(t.Context(), job)
		require.ErrorIs(t, err, engine.ErrBadKey)
		assert.ErrorContains(t, err, message)
	}

	require.NoError(t, os.WriteFile(path, good, 0o600))
	result, err := e.Prove(t.Context(), job)
	require.NoError(t, err)
	verifyCubes(t, result, 2, 3)
}

func TestOpenThatMisbehavesIsABadKey(t *testing.T) {
	other, err := synth.Compile(func(b *synth.Builder) { b.Inputize(b.Num(fr.One())) })
	require.NoError(t, err)
	pk, err := cubeProvingKey()
	require.NoError(t, err)
	e := startOnCPU(t)
	for message, key := range map[string]func() *groth16.ProvingKey{
		"panic: oops":     func() *groth16.ProvingKey { panic("oops") },
		"no key":          func() *groth16.ProvingKey { return nil },
		"another circuit": func() *groth16.ProvingKey { return pk },
	} {
		open := func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) { return other, key(), nil }
		_, err := e.Preload(t.Context(), engine.Key{Name: "key", Open: open})
		require.ErrorIs(t, err, engine.ErrBadKey)
		assert.ErrorContains(t, err, message)
	}
}

func TestSelfTestLeavesOutABrokenCard(t *testing.T) {
	failAt := func(at fake.Op, err error) func(fake.Op) error {
		return func(op fake.Op) error {
			if op == at {
				return err
			}
			return nil
		}
	}
	broken, good := fake.New(fake.Options{Inject: failAt(fake.Collect, fake.ErrCorrupt)}), fake.New(fake.Options{Ordinal: 1})
	hooks := &testhook.Hooks{Devices: []backend.Device{broken, good}}
	e := start(t, engine.Config{MemoryBudget: 32 << 20}, hooks)
	status := e.Status()
	require.ErrorContains(t, status.Devices[0].Fault, "does not verify")
	require.NoError(t, status.Devices[1].Fault)
	assert.Zero(t, status.Counters)
	assert.Zero(t, status.Memory.Used)

	result, err := e.Prove(t.Context(), cubeJob(2, 3))
	require.NoError(t, err)
	verifyCubes(t, result, 2, 3)
	require.NoError(t, e.Close())
	require.NoError(t, errors.Join(broken.Check(), good.Check()))

	dead := fake.New(fake.Options{Inject: failAt(fake.Load, device.ErrFault)})
	_, err = engine.New(testhook.With(t.Context(), &testhook.Hooks{Devices: []backend.Device{dead}}), engine.Config{})
	require.ErrorIs(t, err, engine.ErrNoDevice)
	assert.NoError(t, dead.Check())
}

func TestConfigIsChecked(t *testing.T) {
	for message, cfg := range map[string]engine.Config{
		`unknown backend "opencl"`: {Backend: "opencl"},
		"the backend is cpu":       {Backend: engine.CPU, Devices: []int{0}},
		"card 1 is listed twice":   {Devices: []int{1, 0, 1}},
		"key cache of 2 GiB":       {MemoryBudget: 2 << 30, KeyCache: 2 << 30},
		"KeyCache is -2":           {KeyCache: -2},
		"MemoryBudget is -1":       {MemoryBudget: -1},
	} {
		_, err := engine.New(t.Context(), cfg)
		assert.ErrorContains(t, err, message)
	}
}
