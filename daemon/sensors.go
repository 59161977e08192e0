package daemon

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/kilnzk/kiln/internal/trace/gauge"
	"github.com/kilnzk/kiln/internal/trace/sensors"
)

// sensorInterval is how often the cards are read. A reading blocks for about 40 ms,
// which is why a scrape gets the latest one and does not take its own.
const sensorInterval = time.Second

const memorySensor = "memory_used_bytes"

// A sensor is one NVML value, with its name in /status and, after "kiln_gpu_", in
// the metrics.
type sensor struct {
	name, help string
	read       func(gauge.Reading) float64
}

func sensorTable() []sensor {
	type r = gauge.Reading
	return []sensor{
		{"utilization_percent", "Share of the time in which a kernel ran.", func(r r) float64 { return r.Utilization }},
		{"power_watts", "The card's power draw.", func(r r) float64 { return r.Watts }},
		{"temperature_celsius", "The card's temperature.", func(r r) float64 { return r.Celsius }},
		{"clock_hertz", "The clock of the card's multiprocessors.", func(r r) float64 { return r.ClockMHz * 1e6 }},
		{"pcie_rx_bytes_per_second", "Transfers from the host to the card.", func(r r) float64 { return r.RxBytes }},
		{"pcie_tx_bytes_per_second", "Transfers from the card to the host.", func(r r) float64 { return r.TxBytes }},
		{memorySensor, "The card's memory that all processes use.", func(r r) float64 { return r.MemoryBytes }},
	}
}

// cardSensors keeps each card's latest reading. Its zero value has none, and is ready
// for concurrent use.
type cardSensors struct {
	latest sync.Map // ordinal to gauge.Reading
}

// watchSensors reads the cards, if NVML knows them, until stop is called.
func (s *service) watchSensors() (stop func()) {
	monitor, err := sensors.Open(s.prover.Status().Devices)
	if err != nil {
		s.log.Info("the metrics have no sensor readings", "reason", err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { // not waited for, since NVML can block on a card that hangs
		defer monitor.Close()
		monitor.Run(ctx, sensorInterval, func(reading gauge.Reading) {
			s.sensors.record(reading)
			if len(s.jobs.Unfinished()) > 0 { // an idle daemon keeps its log quiet
				s.timeline.AddReading(reading)
			}
		})
	}()
	return cancel
}

func (s *cardSensors) record(reading gauge.Reading) { s.latest.Store(reading.Device, reading) }

// describe fills in a card's sensors and its free memory, which counts other
// processes' use if NVML tells it.
func (s *cardSensors) describe(card *cardStatus) {
	card.Sensors = map[string]float64{}
	stored, _ := s.latest.Load(card.Ordinal)
	if reading, ok := stored.(gauge.Reading); ok {
		for _, sensor := range sensorTable() {
			if value := sensor.read(reading); !math.IsNaN(value) {
				card.Sensors[sensor.name] = value
			}
		}
	}
	card.Free = max(card.Total-max(card.Held, int64(card.Sensors[memorySensor])), 0)
}
