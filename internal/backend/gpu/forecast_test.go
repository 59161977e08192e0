package gpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestAForecastMatchesALoadedKey(t *testing.T) {
	f := newFixture(t, 17, 1)
	req := f.request()
	least, keyBytes := leastVRAM(t, req), len(slices.Concat(f.sections[:]...))
	forecast := func(limit int) ([]Forecast, error) {
		return predict(devicetest.Card(t), testTuning, int64(contextBytes+limit), []backend.KeyRequest{req})
	}
	_, err := forecast(least - 1)
	require.ErrorIs(t, err, device.ErrNoRoom)

	for _, percent := range []int{0, 50, 200} {
		t.Run(fmt.Sprint(percent), func(t *testing.T) {
			limit := least + keyBytes*percent/100
			forecasts, err := forecast(limit)
			require.NoError(t, err)
			want, d := forecasts[0], openTest(t, limit)
			own, err := d.Forecast([]backend.KeyRequest{req})
			require.NoError(t, err)
			require.Equal(t, want, own[0])
			k := loadKey(t, d, req)
			f.check(t, k) // takes over what the load left free
			moved := f.check(t, k).moved
			used, _ := d.Memory()
			require.Equal(t, want.VRAM, used)
			require.InDelta(t, want.PerRun+want.PerPass, moved, 0.05*float64(moved))
			require.Equal(t, percent == 200, want.ResidentBytes == want.PointBytes)
			require.LessOrEqual(t, int64(len(d.host.all)*k.(*key).needs.piece), want.Ring)
			onHost := 0
			for _, s := range k.(*key).circuit.selections[:snark.B2] { // That shares B1's.
				onHost += len(device.Bytes(s.bitScalars.onHost)) + len(device.Bytes(s.widePoints.onHost))
			}
			require.EqualValues(t, onHost, want.Selections)
		})
	}
}

func TestALargeKeyTakesOverFromTheOneBefore(t *testing.T) {
	req := backend.KeyRequest{Key: backend.CircuitSpec(testcircuit.New(t, 17, 1).System, snark.Plain, nil), Slots: 2}
	forecast := func(vram int64, keys int) []Forecast {
		forecasts, err := predict(paperCard{}, testTuning, vram, slices.Repeat([]backend.KeyRequest{req}, keys))
		require.NoError(t, err)
		return forecasts
	}
	one, two := forecast(1<<40, 1)[0], forecast(1<<40, 2)[1]
	require.Zero(t, one.PerRun+one.PerPass)
	tight := contextBytes + two.VRAM - one.PointBytes*3/4
	for _, f := range forecast(tight, 2) {
		require.Equal(t, f.PointBytes, f.ResidentBytes)
		require.LessOrEqual(t, contextBytes+f.VRAM, tight)
	}
}
