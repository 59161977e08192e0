package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/backendtest"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

func loadKnown(t *testing.T, source *backendtest.Key) *key {
	k, err := Open().LoadKey(t.Context(), backend.KeyRequest{Key: source.KeySpec})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, k.Close()) })
	return k.(*key)
}

func requireSums(t *testing.T, want snark.Sums, r backend.Run) {
	t.Helper()
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	got, err := r.Collect()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestSumsOverGivenRowsHaveTheirClosedForm(t *testing.T) {
	for _, curve := range device.Curves {
		for name, shape := range backendtest.Edges {
			t.Run(curve.String()+"/"+name, func(t *testing.T) {
				source := backendtest.New(curve, shape)
				w, want := source.Witness(1, nil)
				requireSums(t, want, loadKnown(t, source).Enqueue(w, backend.RunOptions{SumUnused: true}))
			})
		}
	}
}

func TestARunOverGivenRowsSurvivesAnotherAtEveryStep(t *testing.T) {
	source := backendtest.New(device.BN254, backendtest.Shape{LogDomain: 7, Rows: 100, Wires: 130, Committed: 70, Density: 0.5, ReversedH: true})
	k := loadKnown(t, source)
	w, want := source.Witness(1, nil)
	other, otherWant := source.Witness(2, nil)
	for steps := 1; steps < len(newRun(k, w, backend.RunOptions{}, 64).steps); steps++ {
		r := newRun(k, w, backend.RunOptions{}, 64)
		require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { return r.next == steps }}), backend.ErrPreempted)
		_, err := r.Collect()
		require.ErrorIs(t, err, errUnfinished)
		requireSums(t, otherWant, k.Enqueue(other, backend.RunOptions{SumUnused: true}))
		requireSums(t, want, r)
	}
}
