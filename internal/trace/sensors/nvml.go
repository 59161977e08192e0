//go:build cuda && cgo && linux

package sensors

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

func openNVML(gpus []engine.DeviceStatus) (*Monitor, error) { return openLibrary(nvml.New(), gpus) }

func openLibrary(library nvml.Interface, gpus []engine.DeviceStatus) (*Monitor, error) {
	if status := library.Init(); status != nvml.SUCCESS {
		return nil, fmt.Errorf("%w: starting the driver's libnvidia-ml.so.1: %s", ErrUnavailable, status.Error())
	}
	m := &Monitor{shutdown: func() { _ = library.Shutdown() }}
	var failure error
	for _, gpu := range gpus {
		// CUDA and NVML number the cards differently; the bus id is common to both.
		card, status := library.DeviceGetHandleByPciBusId(gpu.PCIBusID)
		if status != nvml.SUCCESS {
			// A sandbox may hide the bus, but a lone card cannot be mistaken.
			if count, _ := library.DeviceGetCount(); count == 1 && len(gpus) == 1 {
				card, status = library.DeviceGetHandleByIndex(0)
			}
		}
		if status != nvml.SUCCESS {
			failure = fmt.Errorf("%w: GPU %d at %s: %s", ErrUnavailable, gpu.Ordinal, gpu.PCIBusID, status.Error())
			continue
		}
		m.cards = append(m.cards, func() gauge.Reading { return read(card, gpu.Ordinal) })
	}
	if len(m.cards) == 0 {
		m.Close()
		return nil, failure
	}
	return m, nil
}

// read takes the quick readings and the time between the two slow ones, so that
// none is more than 21 ms from the time it is given.
func read(card nvml.Device, ordinal int) gauge.Reading {
	const kibibyte = 1024
	r := gauge.Reading{Device: ordinal}
	r.RxBytes = kibibyte * value(card.GetPcieThroughput(nvml.PCIE_UTIL_RX_BYTES))
	r.Time = time.Now()
	rates, status := card.GetUtilizationRates()
	r.Utilization = value(rates.Gpu, status)
	r.Watts = milliwatts(card) / 1000
	memory, status := card.GetMemoryInfo()
	r.MemoryBytes = value(memory.Used, status)
	r.Celsius = value(card.GetTemperature(nvml.TEMPERATURE_GPU))
	r.ClockMHz = value(card.GetClockInfo(nvml.CLOCK_SM))
	r.TxBytes = kibibyte * value(card.GetPcieThroughput(nvml.PCIE_UTIL_TX_BYTES))
	return r
}

// milliwatts prefers the instant reading: since Ampere the plain one is averaged
// over a second, which hides the dips that a waterfall should show.
func milliwatts(card nvml.Device) float64 {
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_POWER_INSTANT}}
	if card.GetFieldValues(fields) == nvml.SUCCESS && fields[0].NvmlReturn == uint32(nvml.SUCCESS) &&
		fields[0].ValueType == uint32(nvml.VALUE_TYPE_UNSIGNED_INT) {
		return float64(binary.NativeEndian.Uint32(fields[0].Value[:]))
	}
	return value(card.GetPowerUsage())
}

func value[T uint32 | uint64](v T, status nvml.Return) float64 {
	if status != nvml.SUCCESS {
		return math.NaN()
	}
	return float64(v)
}
