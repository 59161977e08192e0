package filecoin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/testhook"
)

func TestKeyFiles(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	circuit := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	cards := []*fake.Device{fake.New(fake.Options{Ordinal: 0}), fake.New(fake.Options{Ordinal: 1})}
	p, err := New(testhook.With(ctx, &testhook.Hooks{Devices: []backend.Device{cards[0], cards[1]}, SkipSelfTest: true}), Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	defer p.Close()

	_, err = p.Preload(ctx, WindowPoSt, 2<<10)
	require.ErrorIs(t, err, engine.ErrBadKey, "the key is missing")
	key, err := p.keys.developmentKey(ctx, circuit)
	require.NoError(t, err)
	require.NoError(t, key.WriteFile(ctx, filepath.Join(dir, circuit.ParamsFile())))
	info, err := p.Preload(ctx, WindowPoSt, 2<<10)
	require.NoError(t, err, "a key that arrives later is found")
	assert.Equal(t, KeyTag{WindowPoSt, 2 << 10, info}, p.Status().Keys[0].Tag)
	for _, card := range cards {
		assert.Equal(t, 1, card.Stats().Runs)
	}

	work, err := simulate.Task(ctx, simulate.Spec{Proof: circuit.Usual()})
	require.NoError(t, err)
	result, err := p.Prove(ctx, work)
	require.NoError(t, err)
	assert.Equal(t, KeyInfo{Insecure: true}, result.KeyInfo)
	assert.Equal(t, result.KeyInfo, info)
	info, err = p.Verify(ctx, work, result.Proof)
	require.NoError(t, err, "the .params file stands in for the .vk")
	assert.Equal(t, result.KeyInfo, info)
	requireChainsInputs(t, p, work, result.Proof)
	requireAggregates(t, p, *work)

	strict, err := NewVerifier(Config{KeyDir: dir})
	require.NoError(t, err)
	_, _, _, err = strict.keys.openProvingKey(ctx, circuit)
	require.ErrorIs(t, err, params.ErrNotPublished)

	sharing, err := New(testhook.With(ctx, &testhook.Hooks{Devices: []backend.Device{fake.New(fake.Options{})}, SkipSelfTest: true}), Config{KeyDir: t.TempDir()})
	require.NoError(t, err)
	defer sharing.Close()
	_, err = sharing.Engine().Preload(ctx, engine.Key{Name: circuit.ID(), Open: p.key(circuit).Open})
	require.NoError(t, err)
	_, err = sharing.Prove(ctx, work)
	require.ErrorContains(t, err, "another key named wpost-2k", "a key from past the key folder's checks")

	other := fil.Circuit{Kind: fil.Snap, Size: fil.Size2KiB}
	require.NoError(t, os.WriteFile(filepath.Join(dir, other.VerifyingKeyFile()), key.VerifyingKey().Bytes(), 0o600))
	_, err = p.verifyInputs(ctx, other, work.Inputs, result.Proof)
	require.ErrorContains(t, err, "another circuit's key")

	require.NoError(t, os.Remove(filepath.Join(dir, circuit.ParamsFile())))
	_, wasLoaded, err := p.Evict(ctx, WindowPoSt, 2<<10)
	require.NoError(t, err)
	assert.True(t, wasLoaded)
	_, err = p.Verify(ctx, work, result.Proof)
	require.ErrorIs(t, err, groth16.ErrBadKey, "nothing of an evicted key is remembered")
}

// requireChainsInputs takes a task of one partition and its proof. It checks that neither
// a proof nor a witness passes for other public inputs, in any partition.
func requireChainsInputs(t *testing.T, p *Prover, work *task.Task, proof []byte) {
	const partitions = 3
	wrong := slices.Clone(work.Inputs[0])
	wrong[0].Double(&wrong[0])
	for k := range partitions {
		inputs := slices.Repeat(work.Inputs, partitions)
		inputs[k] = wrong
		_, err := p.verifyInputs(t.Context(), work.Proof.Circuit, inputs, slices.Repeat(proof, partitions))
		require.ErrorIs(t, err, groth16.ErrInvalidProof, "partition %d", k)
		require.ErrorContains(t, err, fmt.Sprint("partition ", k))

		job := p.Job(&task.Task{Proof: work.Proof, Inputs: inputs, Definitions: slices.Repeat(work.Definitions, partitions)})
		job.Partitions = job.Partitions[k : k+1]
		_, err = p.Engine().Prove(t.Context(), job)
		require.ErrorContains(t, err, "public input 0", "partition %d", k)
	}
}

func TestPoStsGoFirst(t *testing.T) {
	assert.Greater(t, priority(fil.WinningPoSt), priority(fil.WindowPoSt))
	assert.Greater(t, priority(fil.WindowPoSt), max(priority(fil.PoRep), priority(fil.Snap)))
}

func TestEveryPoStHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		minute := time.Now().Add(time.Minute)
		assert.Equal(t, time.Now().Add(30*time.Minute), dueTime(fil.WindowPoSt, time.Time{}))
		assert.Equal(t, minute, dueTime(fil.WindowPoSt, minute))
		assert.Equal(t, time.Now().Add(25*time.Second), dueTime(fil.WinningPoSt, minute))
		assert.Equal(t, minute, dueTime(fil.PoRep, minute))
		assert.Zero(t, dueTime(fil.Snap, time.Time{}))
	})
}

func TestMemo(t *testing.T) {
	var m memo[int]
	circuit, calls := fil.Circuits()[0], 0
	_, err := m.get(t.Context(), circuit, func() (*int, error) {
		// This caller has the turn, so another can only give up.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := m.get(ctx, circuit, nil)
		assert.ErrorIs(t, err, context.Canceled)
		return nil, errors.ErrUnsupported
	})
	require.ErrorIs(t, err, errors.ErrUnsupported)

	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			value, err := m.get(t.Context(), circuit, func() (*int, error) { calls++; return new(7), nil })
			assert.NoError(t, err)
			assert.Equal(t, 7, *value)
		})
	}
	callers.Wait()
	assert.Equal(t, 1, calls)
}

// requireAggregates has a small task stand in for a non-interactive PoRep, which takes a CPU
// many minutes.
func requireAggregates(t *testing.T, p *Prover, work task.Task) {
	work.Aggregate, work.Binding = true, [32]byte{1}
	_, err := p.Prove(t.Context(), &work)
	require.ErrorContains(t, err, "no SRS")

	srs, err := snarkpack.DevelopmentFile(t.Context(), 2)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(p.keys.dir, params.SRSFile), srs, 0o600))
	result, err := p.Prove(t.Context(), &work)
	require.NoError(t, err)
	require.Len(t, result.Proof, snarkpack.Size(1))
	info, err := p.verifyAggregate(t.Context(), work.Proof.Circuit, work.Inputs, work.Binding, result.Proof)
	require.NoError(t, err)
	require.Equal(t, KeyInfo{Insecure: true}, info)
	require.Equal(t, info, result.KeyInfo)
}

func TestNoDescriptorLeftBlamesNoFile(t *testing.T) {
	c, dir := fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}, t.TempDir()
	for _, name := range []string{params.SRSFile, c.VerifyingKeyFile()} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	v, err := NewVerifier(Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	open := func() (srsErr, keyErr error) {
		_, srsErr = v.keys.aggregationKeys(t.Context(), c)
		_, keyErr = v.keys.verifyingKey(t.Context(), c)
		return srsErr, keyErr
	}

	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	srsErr, keyErr := open()
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	for _, err := range []error{srsErr, keyErr} {
		require.ErrorIs(t, err, engine.ErrHostShortage)
		require.NotErrorIs(t, err, engine.ErrBadKey)
	}

	srsErr, keyErr = open()
	require.ErrorIs(t, srsErr, snark.ErrBadSRS)
	require.ErrorIs(t, keyErr, snark.ErrBadVerifyingKey)
}
