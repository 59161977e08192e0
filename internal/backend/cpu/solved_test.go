package cpu

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/backend/solved/solvedtest"
	"github.com/kilnzk/kiln/internal/device"
)

func loadSolved(t *testing.T, source *solvedtest.Key) *key {
	k, err := Open().LoadKey(t.Context(), backend.KeyRequest{Solved: source.Key})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, k.Close()) })
	return k.(*key)
}

func requireSolved(t *testing.T, want solved.Sums, r backend.Run) {
	t.Helper()
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	got, err := r.CollectSolved()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestSolvedSumsHaveTheirClosedForm(t *testing.T) {
	for _, curve := range device.Curves {
		for name, shape := range solvedtest.Edges {
			t.Run(curve.String()+"/"+name, func(t *testing.T) {
				source := solvedtest.New(curve, shape)
				w, want := source.Witness(1, nil)
				requireSolved(t, want, loadSolved(t, source).Stage(w, backend.StageOptions{}))
			})
		}
	}
}

func TestASolvedRunSurvivesAnotherAtEveryStep(t *testing.T) {
	source := solvedtest.New(device.BN254, solvedtest.Shape{LogDomain: 7, Rows: 100, Wires: 130, Committed: 70, Density: 0.5, ReversedH: true})
	k := loadSolved(t, source)
	w, want := source.Witness(1, nil)
	other, otherWant := source.Witness(2, nil)
	for steps := 1; steps < len(newSolvedRun(k, w, 64).steps); steps++ {
		r := newSolvedRun(k, w, 64)
		require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { return r.next == steps }}), backend.ErrPreempted)
		_, err := r.CollectSolved()
		require.ErrorIs(t, err, errUnfinished)
		requireSolved(t, otherWant, k.Stage(other, backend.StageOptions{}))
		requireSolved(t, want, r)
	}
}

func TestMultiExpOnAnyNumberOfThreads(t *testing.T) {
	const copies = 2*leastShare/100 + 1
	for _, curve := range device.Curves {
		// Each point comes many times, so that several threads have a share.
		source := solvedtest.New(curve, solvedtest.Shape{Wires: 1, Committed: 100})
		w, once := source.Witness(1, nil)
		want, err := MultiExp(t.Context(), curve.G1(), bytes.Repeat(once.Knowledge, copies), bytes.Repeat(device.Bytes([]device.Scalar{curve.One()}), copies), 1)
		require.NoError(t, err)
		points, scalars := bytes.Repeat(source.Knowledge, copies), bytes.Repeat(w.Committed, copies)
		for _, threads := range []int{0, 1, 5000} {
			got, err := MultiExp(t.Context(), curve.G1(), points, scalars, threads)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}

		got, err := MultiExp(t.Context(), curve.G1(), nil, nil, 0)
		require.NoError(t, err)
		require.Equal(t, make([]byte, curve.G1().AffineBytes()), got)
		_, err = MultiExp(t.Context(), curve.G1(), source.Knowledge, scalars, 0)
		require.ErrorContains(t, err, "100 points")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = MultiExp(ctx, curve.G1(), points, scalars, 0)
		require.ErrorIs(t, err, context.Canceled)
	}
}
