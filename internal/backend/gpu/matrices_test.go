package gpu

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/backendtest"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
)

// sparse has rows in two blocks of the kernel, and in two steps of the host under testTuning.
var sparse = backendtest.Shape{LogDomain: 10, Rows: 530, Wires: 90, Committed: 150, Density: 0.75, ReversedH: true, LongestRow: 9}

func TestMatricesGiveTheSameSumsWhereverTheyAreMultiplied(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve device.Curve) {
		source := backendtest.New(curve, sparse)
		req := knownRequest(source)
		w, want := source.Witness(1, nil)
		finishKnown(t, loadKey(t, cpu.Open(), req).Enqueue(w, backend.RunOptions{}), want)

		roomy := loadKey(t, openTest(t, 0), req).(*key)
		checkKnown(t, roomy, source, 1)
		require.Positive(t, roomy.matrices.held)
		require.Nil(t, roomy.hostRows)

		tight := loadKey(t, openTest(t, leastVRAM(t, req)), req).(*key)
		checkKnown(t, tight, source, 1)
		require.Zero(t, tight.matrices.held)
		_, err := tight.SumBasis(t.Context(), 0, source.Committed(w))
		require.ErrorIs(t, err, device.ErrNoRoom)
	})
}

func TestABasisIsSummedInTheMiddleOfARun(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve device.Curve) {
		source := backendtest.New(curve, backendtest.Shape{LogDomain: 7, Rows: 90, Wires: 40, Committed: 150, Density: 0.5, LongestRow: 4})
		k := loadKey(t, openTest(t, 0), knownRequest(source)).(*key)
		sum := func(seed uint64) {
			w, want := source.Witness(seed, nil)
			got, err := k.SumBasis(t.Context(), 0, source.Committed(w))
			assert.NoError(t, err)
			assert.Equal(t, want[len(want)-1], got)
		}
		r, want := enqueueKnown(t, k, source, 1)
		polls := 0
		require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool {
			if polls++; polls == 3 { // The run holds the workspace, and waits for both.
				var sums sync.WaitGroup
				sums.Go(func() { sum(2) })
				sums.Go(func() { sum(3) })
				sums.Wait()
			}
			return false
		}}))
		require.GreaterOrEqual(t, polls, 3)
		got, err := r.Collect()
		r.Release()
		require.NoError(t, err)
		require.Equal(t, want, got)

		// Another key takes both blocks, and the next run takes them back.
		k.device.placementMu.Lock()
		k.drop(&k.matrices)
		k.drop(&k.bases.allocation)
		k.device.keysChanged()
		k.device.placementMu.Unlock()
		checkKnown(t, k, source, 4)
		require.Nil(t, k.hostRows)
		sum(5)
	})
}
