//go:build cuda && cgo && linux

package sensors

import (
	"math"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

func TestGPUSensorsWithoutADriverAreUnavailable(t *testing.T) {
	_, err := openLibrary(nvml.New(nvml.WithLibraryPath(t.TempDir()+"/absent.so")), []engine.DeviceStatus{{GPU: true}})
	require.ErrorIs(t, err, ErrUnavailable)
}

func TestGPUReadingConvertsUnitsAndMarksWhatIsUnsupported(t *testing.T) {
	r := read(&mock.Device{
		GetPcieThroughputFunc: func(counter nvml.PcieUtilCounter) (uint32, nvml.Return) {
			return map[nvml.PcieUtilCounter]uint32{nvml.PCIE_UTIL_RX_BYTES: 50_000_000, nvml.PCIE_UTIL_TX_BYTES: 2}[counter], nvml.SUCCESS
		},
		GetUtilizationRatesFunc: func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{}, nvml.ERROR_NOT_SUPPORTED },
		GetFieldValuesFunc:      func([]nvml.FieldValue) nvml.Return { return nvml.ERROR_NOT_SUPPORTED },
		GetPowerUsageFunc:       func() (uint32, nvml.Return) { return 612_500, nvml.SUCCESS },
		GetMemoryInfoFunc:       func() (nvml.Memory, nvml.Return) { return nvml.Memory{Used: 1 << 36}, nvml.SUCCESS },
		GetTemperatureFunc:      func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 60, nvml.SUCCESS },
		GetClockInfoFunc:        func(nvml.ClockType) (uint32, nvml.Return) { return 1980, nvml.SUCCESS },
	}, 3)
	assert.True(t, math.IsNaN(r.Utilization))
	r.Utilization = 0
	assert.Equal(t, gauge.Reading{
		Time: r.Time, Device: 3, Watts: 612.5, RxBytes: 51.2e9, TxBytes: 2048, MemoryBytes: 1 << 36, Celsius: 60, ClockMHz: 1980,
	}, r)
}

func TestGPUWithoutSensorsLeavesTheOthersTheirs(t *testing.T) {
	library := &mock.Interface{
		InitFunc:           func() nvml.Return { return nvml.SUCCESS },
		ShutdownFunc:       func() nvml.Return { return nvml.SUCCESS },
		DeviceGetCountFunc: func() (int, nvml.Return) { return 2, nvml.SUCCESS },
		DeviceGetHandleByPciBusIdFunc: func(bus string) (nvml.Device, nvml.Return) {
			return &mock.Device{}, map[string]nvml.Return{"lost": nvml.ERROR_GPU_IS_LOST}[bus]
		},
	}
	gpus := []engine.DeviceStatus{{PCIBusID: "lost"}, {Ordinal: 1, PCIBusID: "sound"}}
	m, err := openLibrary(library, gpus)
	require.NoError(t, err)
	assert.Len(t, m.cards, 1)
	_, err = openLibrary(library, gpus[:1])
	require.ErrorIs(t, err, ErrUnavailable)
}
