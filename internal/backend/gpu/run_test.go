package gpu

import (
	"context"
	"math/bits"
	"slices"
	"testing"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

func TestConstraintsEvaluateAsOnTheCPU(t *testing.T) {
	devicetest.Device(t)
	for _, sample := range []testcircuit.Sample{testcircuit.New(t, 37, 1), hashes(t, 2)} {
		b, sys := devicetest.NewBench(t), sample.System
		logSize := sys.LogDomain()
		want := [3][]fr.Element{make([]fr.Element, 1<<logSize), make([]fr.Element, 1<<logSize), make([]fr.Element, 1<<logSize)}
		require.NoError(t, sys.Evaluate(t.Context(), sample.Witness, want[0], want[1], want[2]))

		c, wide := uploadBlocks(b, sys, frontend.Coefficients), devicetest.Put(b, sample.Witness.Buffer)
		bitmap := wide.Add(len(sample.Witness.Wide) * fr.Bytes)
		for matrix, blocks := range c.blocks {
			values := b.Alloc(fr.Bytes << logSize)
			for _, block := range blocks {
				b.Evaluate(values, logSize, block, device.Witness{Wide: wide, Bits: bitmap})
			}
			for i, got := range devicetest.Get[fr.Element](b, values, 1<<logSize) {
				if row := bits.Reverse32(uint32(i)) >> (32 - logSize); got != want[matrix][row] {
					require.Failf(t, "wrong value", "matrix %d, row %d", matrix, row)
				}
			}
			for _, block := range blocks {
				b.Evaluate(values, 0, block, device.Witness{Wide: wide, Bits: bitmap})
			}
			require.True(t, slices.Equal(want[matrix], devicetest.Get[fr.Element](b, values, 1<<logSize)), "matrix %d in natural order", matrix)
		}

		da, db := devicetest.Scalars(1, 1<<logSize), devicetest.Scalars(2, 1<<logSize)
		daOnCard, dbOnCard := devicetest.Put(b, da), devicetest.Put(b, db)
		for i, block := range c.blocks[r1cs.A] {
			b.ProductRule(daOnCard, dbOnCard, block, c.blocks[r1cs.B][i], device.Witness{Wide: wide, Bits: bitmap})
		}
		da.Mul(da, want[r1cs.B])
		db.Mul(db, want[r1cs.A])
		da.Add(da, db)
		require.True(t, slices.Equal(da, devicetest.Get[fr.Element](b, daOnCard, 1<<logSize)), "the product rule")
	}
}

func TestSumsEqualTheCPUs(t *testing.T) {
	slow := devicetest.Slow(t)
	samples := map[string]testcircuit.Sample{
		"empty":         testcircuit.Build(t, func(*synth.Builder) {}),
		"only an input": testcircuit.Build(t, func(b *synth.Builder) { b.Input(fr.NewElement(2)) }),
		"only a bit":    testcircuit.Build(t, func(b *synth.Builder) { b.Bit(true) }),
		"two passes":    testcircuit.New(t, 2, 1),
		"many passes":   testcircuit.New(t, 45, 2),
	}
	if !slow {
		samples["hashes"] = hashes(t, 4)
	}
	for name, sample := range samples {
		t.Run(name, func(t *testing.T) {
			source := newMemoryKey(t, sample.System)
			want := prove(t, loadKey(t, cpu.Open(), source.request()), sample.Witness)
			d := openTest(t, 0)
			k := loadKey(t, d, source.request())
			require.Zero(t, k.Placement().StreamedBytes)
			requireSums(t, want, prove(t, k, sample.Witness))
			used, peak := d.Memory()
			requireSums(t, want, finish(t, stage(t, k, sample.Witness), backend.ComputeOptions{SingleBuffer: true}))
			usedLater, peakLater := d.Memory()
			require.Equal(t, [2]int64{used, peak}, [2]int64{usedLater, peakLater}, "proving takes no more memory")
		})
	}
}

func TestAKeyMadeOnTheCardGivesTheCPUsValidProof(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 2, 3)
	blinding := snark.Blinding{R: fr.NewElement(3), S: fr.NewElement(4)}
	var proofs []snark.Proof
	for _, device := range []backend.Device{d, cpu.Open()} {
		k, pk := loadDevelopment(t, device, sample.System)
		sums := prove(t, k, sample.Witness)
		proof := pk.VerifyingKey().Assemble(sums, blinding)
		require.NoError(t, pk.VerifyingKey().Verify(proof, sample.Inputs))
		proofs = append(proofs, proof)
	}
	require.Equal(t, proofs[0], proofs[1])
}

func TestAPreemptedRunGivesTheSameSums(t *testing.T) {
	devicetest.Device(t)
	sample, other, small := testcircuit.New(t, 5, 1), testcircuit.New(t, 5, 2), testcircuit.New(t, 1, 3)
	source := newMemoryKey(t, sample.System)
	want := prove(t, loadKey(t, cpu.Open(), source.request()), sample.Witness)
	d := openTest(t, 0)
	k, smallKey := loadKey(t, d, source.request()), loadKey(t, d, newMemoryKey(t, small.System).request())
	require.NotSame(t, k.(*key).workspace, smallKey.(*key).workspace)

	// Every call of Compute is allowed one step.
	r, polls, pauses := stage(t, k, sample.Witness), 0, 0
	opts := backend.ComputeOptions{Preempt: func() bool { polls++; return polls%2 == 0 }}
	for err := r.Compute(t.Context(), opts); err != nil; err = r.Compute(t.Context(), opts) {
		require.ErrorIs(t, err, backend.ErrPreempted)
		switch pauses++; pauses {
		case 8:
			prove(t, smallKey, small.Witness)
			require.Equal(t, pauses, polls/2)
		case 14:
			prove(t, k, other.Witness)
		}
	}
	require.Len(t, r.(*run).runner.Steps, pauses+1-14, "only the run in the same workspace made it start over")
	got, err := r.Collect()
	require.NoError(t, err)
	r.Release()
	requireSums(t, want, got)
}

func TestCancellationFreesTheSlotAndTheCard(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 2, 1)
	source := newMemoryKey(t, sample.System)
	k := loadKey(t, d, source.request())
	ctx, cancel := context.WithCancel(t.Context())
	first, second, polls := stage(t, k, sample.Witness), stage(t, k, sample.Witness), 0
	require.ErrorIs(t, first.Compute(ctx, backend.ComputeOptions{Preempt: func() bool {
		if polls++; polls == 9 {
			cancel()
		}
		return false
	}}), context.Canceled)
	first.Release()
	second.Release()
	requireSums(t, prove(t, loadKey(t, cpu.Open(), source.request()), sample.Witness), prove(t, k, sample.Witness))
}

func TestSpansCoverEveryStageOnTheHostsClock(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 2, 1)
	k := loadKey(t, d, newMemoryKey(t, sample.System).request())
	before := time.Now()
	r := stage(t, k, sample.Witness)
	defer r.Release()
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	var names []string
	for _, span := range r.Spans() {
		names = append(names, span.Name)
		require.False(t, span.End.Before(span.Start))
		require.WithinRange(t, span.End, before.Add(-time.Second), time.Now().Add(time.Second))
	}
	require.Subset(t, names, []string{"witness", "constraints", "h-sort", "h-add", "h-reduce", "b2-add", "l-ones", "result"})
	require.Len(t, slices.DeleteFunc(names, func(name string) bool { return name != "ntt" }), 6)
}
