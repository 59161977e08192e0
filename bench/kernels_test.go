package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
)

func TestKernelsOnTheCPU(t *testing.T) {
	report, err := Kernels(t.Context(), Options{}, cpu.Open(), []Kernel{MSMG1, MSMG2, NTT}, []int{1, 5}, 2)
	require.NoError(t, err)
	assert.Len(t, report.(*kernelsReport).Results, 6)
	assert.Regexp(t, `msm-g2 +2\^5 +2 `, text(t, report))
}

func TestAKernelThatSkipsItsWorkIsCaught(t *testing.T) {
	for _, trial := range []trial{newTrial(MSMG1, 4), newTrial(MSMG2, 4), newTrial(NTT, 4)} {
		honest, runs := trial.run, 0
		trial.run = func(ctx context.Context) error {
			if runs++; runs == 2 {
				return nil
			}
			return honest(ctx)
		}
		_, err := trial.time(t.Context(), 3)
		require.ErrorIs(t, err, errWrongResult)
		assert.Equal(t, 2, runs)
	}
}

func TestASizeThatDoesNotFitIsSkipped(t *testing.T) {
	k := kernelReport{Kernel: MSMG2, LogSize: 28}
	require.NoError(t, k.measure(t.Context(), func(context.Context, Kernel, int, int) ([]time.Duration, error) {
		return nil, fmt.Errorf("card 0: %w", device.ErrNoRoom)
	}, 1, newProgressLog(nil)))
	r := &kernelsReport{header: newHeader("kernels", nil), Results: []kernelReport{k}}
	assert.Contains(t, text(t, r), "skipped: card 0")
}
