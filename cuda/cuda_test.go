package cuda_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gputest"
)

func TestDevicesAreListedOrTheirAbsenceExplained(t *testing.T) {
	devices, err := cuda.Devices()
	if err != nil {
		require.ErrorIs(t, err, cuda.ErrUnavailable)
		require.Regexp(t, "install|check", err.Error())
		return
	}
	require.NotEmpty(t, devices)
	for i, device := range devices {
		major, _ := device.ComputeCapability()
		require.Equal(t, i, device.Ordinal())
		require.NotEmpty(t, device.Name())
		require.Positive(t, device.TotalMemory())
		require.Positive(t, major)
	}
	version, err := cuda.DriverVersion()
	require.NoError(t, err)
	require.Regexp(t, `^\d+\.\d+$`, version)
}

func TestARefusedAllocationDoesNotSpoilLaterWork(t *testing.T) {
	if testing.Short() {
		t.Skip("compute-sanitizer reports the refusal as an error")
	}
	b := gputest.NewBench(t)
	_, err := b.Card.Alloc(math.MaxInt / 4)
	require.ErrorIs(t, err, gpuapi.ErrOutOfMemory)
	b.ProbeField(gpuapi.Fr, b.Alloc(6*32), gputest.Put(b, gputest.Scalars(1, 2)), 1)
	require.NoError(t, b.Sync())
}

func TestAStreamStopsAtItsFirstErrorUntilSync(t *testing.T) {
	b := gputest.NewBench(t)
	data := gputest.Put(b, []byte{1})
	b.NTT(data, gpuapi.Transform{LogSize: 20}) // It has no twiddles.
	b.Fill(data, 2, 1)
	event := b.Record()
	defer event.Free()
	require.ErrorContains(t, event.Wait(), "NTT")
	require.ErrorContains(t, b.Sync(), "NTT")
	require.Equal(t, []byte{1}, gputest.Get[byte](b, data, 1))
}
