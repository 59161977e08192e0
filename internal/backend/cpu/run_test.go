package cpu

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device/multiexp"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

func load(t *testing.T, sample testcircuit.Sample) (*key, *snark.VerifyingKey) {
	pk, err := keys.Development(t.Context(), sample.System)
	require.NoError(t, err)
	loaded, err := Open().LoadKey(t.Context(), backend.KeyRequest{Key: pk.Spec(), Slots: 2})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, loaded.Close()) })
	return loaded.(*key), pk.VerifyingKey()
}

// fullRun is a run that computes every sum.
func fullRun(k *key, sample testcircuit.Sample, batch int) *run {
	return newRun(k, sample.Witness.Buffer, backend.RunOptions{SumUnused: true}, batch)
}

func finish(t *testing.T, r backend.Run, vk *snark.VerifyingKey) snark.Proof {
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	sums, err := r.Collect()
	require.NoError(t, err)
	return vk.Assemble(sums, snark.Blinding{R: fr.NewElement(3), S: fr.NewElement(4)})
}

func TestDomainIsBellpersons(t *testing.T) {
	root, err := fr.Generator(1 << 32)
	require.NoError(t, err)
	var want fr.Element
	want.Exp(fr.NewElement(7), new(big.Int).Rsh(fr.Modulus(), 32))
	require.Equal(t, want, root)
	require.Equal(t, fr.NewElement(7), fft.GeneratorFullMultiplicativeGroup())
}

func TestProofsVerifyWhateverTheBatchSize(t *testing.T) {
	for _, passes := range []int{1, 2, 9, 150} {
		t.Run(fmt.Sprint(passes), func(t *testing.T) {
			sample := testcircuit.New(t, passes, uint64(passes))
			k, vk := load(t, sample)
			proof := finish(t, fullRun(k, sample, multiexp.BatchPoints), vk)
			require.NoError(t, vk.Verify(proof, sample.Inputs))
			require.Equal(t, proof, finish(t, fullRun(k, sample, 64*(1+passes/10)), vk))
		})
	}
}

func TestARunThatSkipsB1GivesRandomValidProofs(t *testing.T) {
	sample := testcircuit.New(t, 3, 1)
	k, vk := load(t, sample)
	r := k.Enqueue(sample.Witness.Buffer, backend.RunOptions{})
	defer r.Release()
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	sums, err := r.Collect()
	require.NoError(t, err)
	require.Equal(t, make([]byte, snark.G1Bytes), sums[snark.B1])

	// Equal parts would share an entry.
	parts := map[string]bool{}
	for range 3 {
		proof, err := vk.AssembleRandom(sums)
		require.NoError(t, err)
		require.NoError(t, vk.Verify(proof, sample.Inputs))
		for _, part := range [][]byte{proof[:48], proof[48:144], proof[144:]} {
			parts[string(part)] = true
		}
	}
	require.Len(t, parts, 3*3, "A, B and C all differ between proofs")
}

func TestSmallestCircuits(t *testing.T) {
	for name, define := range map[string]synth.Definition{
		"empty":         func(*synth.Builder) {},
		"only an input": func(b *synth.Builder) { b.Input(fr.NewElement(2)) },
		"only a bit":    func(b *synth.Builder) { b.Bit(true) },
	} {
		t.Run(name, func(t *testing.T) {
			sample := testcircuit.Build(t, define)
			k, vk := load(t, sample)
			require.NoError(t, vk.Verify(finish(t, fullRun(k, sample, multiexp.BatchPoints), vk), sample.Inputs))
		})
	}
}

func TestAWrongWitnessGivesAnInvalidProof(t *testing.T) {
	sample := testcircuit.New(t, 2, 1)
	k, vk := load(t, sample)
	sample.Witness.Wide[sample.System.Inputs].SetUint64(9)
	proof := finish(t, fullRun(k, sample, multiexp.BatchPoints), vk)
	require.ErrorIs(t, vk.Verify(proof, sample.Inputs), snark.ErrInvalidProof)
}

func TestARunResumesAfterAnyStep(t *testing.T) {
	sample, other := testcircuit.New(t, 3, 1), testcircuit.New(t, 3, 2)
	k, vk := load(t, sample)
	want := finish(t, fullRun(k, sample, 64), vk)
	for stopAfter := 1; stopAfter < len(fullRun(k, sample, 64).steps); stopAfter++ {
		for _, intruder := range []bool{false, true} {
			r := fullRun(k, sample, 64)
			err := r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { return r.next == stopAfter }})
			require.ErrorIs(t, err, backend.ErrPreempted)
			_, err = r.Collect()
			require.Error(t, err)
			if intruder {
				finish(t, fullRun(k, other, multiexp.BatchPoints), vk)
			}
			require.Equal(t, want, finish(t, r, vk), "stopped after %d steps", stopAfter)
			if !intruder {
				require.Len(t, r.Spans(), len(r.steps), "no step is repeated")
			}
			require.LessOrEqual(t, len(r.Spans()), len(r.steps)+r.firstOfH-r.firstInWorkspace, "no sum is repeated")
		}
	}
}

func TestCancellationStopsARun(t *testing.T) {
	sample := testcircuit.New(t, 2, 1)
	k, _ := load(t, sample)
	ctx, cancel := context.WithCancel(t.Context())
	r := k.Enqueue(sample.Witness.Buffer, backend.RunOptions{SumUnused: true})
	defer r.Release()
	err := r.Compute(ctx, backend.ComputeOptions{Preempt: func() bool { cancel(); return false }})
	require.ErrorIs(t, err, context.Canceled)
	require.LessOrEqual(t, len(r.Spans()), 2)
}

func TestHostMemoryIsReservedAndReturned(t *testing.T) {
	pk, err := keys.Development(t.Context(), testcircuit.New(t, 2, 1).System)
	require.NoError(t, err)
	errFull := errors.New("full")
	var held, limit, done, total int64
	req := backend.KeyRequest{
		Key:      pk.Spec(),
		Progress: func(d, t int64) { done, total = d, t },
		ReserveHost: func(bytes int64) (func(), error) {
			if held+bytes > limit {
				return nil, errFull
			}
			held += bytes
			return func() { held -= bytes }, nil
		},
	}
	for _, limit = range []int64{0, 10_000} {
		_, err = Open().LoadKey(t.Context(), req)
		require.ErrorIs(t, err, errFull)
		require.Zero(t, held)
	}

	limit = 1 << 20
	k, err := Open().LoadKey(t.Context(), req)
	require.NoError(t, err)
	require.Equal(t, k.Placement().HostBytes, held)
	require.Positive(t, done)
	require.Equal(t, total, done)
	require.NoError(t, k.Close())
	require.Zero(t, held)
}
