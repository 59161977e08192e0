package cuda_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestDevicesAreListedOrTheirAbsenceExplained(t *testing.T) {
	devices, err := cuda.Devices()
	if err != nil {
		require.ErrorIs(t, err, cuda.ErrUnavailable)
		require.Regexp(t, "install|check", err.Error())
		return
	}
	require.NotEmpty(t, devices)
	for i, dev := range devices {
		major, _ := dev.ComputeCapability()
		require.Equal(t, i, dev.Ordinal())
		require.NotEmpty(t, dev.Name())
		require.Positive(t, dev.TotalMemory())
		require.Positive(t, major)
	}
	version, err := cuda.DriverVersion()
	require.NoError(t, err)
	require.Regexp(t, `^\d+\.\d+$`, version)
}

func TestARefusedAllocationDoesNotFailLaterWork(t *testing.T) {
	if testing.Short() {
		t.Skip("compute-sanitizer reports the refusal as an error")
	}
	b := devicetest.NewBench(t)
	_, err := b.Card.Alloc(math.MaxInt / 4)
	require.ErrorIs(t, err, device.ErrOutOfMemory)
	b.ProbeField(device.BLS12381, device.Fr, b.Alloc(6*32), devicetest.Put(b, devicetest.Scalars(1, 2)), 1)
	require.NoError(t, b.Sync())
}

func TestAStreamStopsAtItsFirstErrorUntilSync(t *testing.T) {
	b := devicetest.NewBench(t)
	data := devicetest.Put(b, []byte{1})
	b.NTT(data, device.Transform{LogSize: 20}) // It has no twiddles.
	b.Fill(data, 2, 1)
	event := b.Record()
	defer event.Free()
	require.ErrorContains(t, event.Wait(), "NTT")
	require.ErrorContains(t, b.Sync(), "NTT")
	require.Equal(t, []byte{1}, devicetest.Get[byte](b, data, 1))
}
