package child

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/gauge"
	"github.com/kilnzk/kiln/internal/trace/sensors"
)

// sensorInterval is how often the cards are read. A reading blocks for about 40 ms,
// which is why a scrape gets the latest one and does not take its own.
const sensorInterval = time.Second

const memorySensor = "memory_used_bytes"

// A Sensor is one NVML value, with its name in /status and, after "kiln_gpu_", in
// the metrics.
type Sensor struct {
	Name, Help string
	read       func(gauge.Reading) float64
}

// Sensors returns those that a card may have.
func Sensors() []Sensor {
	type r = gauge.Reading
	return []Sensor{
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

// watchSensors reads the cards, if NVML knows them, until ctx ends. Nothing waits for it, since
// NVML can block on a card that hangs.
func (env Environment) watchSensors(ctx context.Context, devices []engine.DeviceStatus) {
	monitor, err := sensors.Open(devices)
	if err != nil {
		env.Log.Info("the metrics have no sensor readings", "reason", err)
		return
	}
	defer monitor.Close()
	monitor.Run(ctx, sensorInterval, env.Sense)
}

func (p *prover) sense(reading gauge.Reading) {
	p.sensors.latest.Store(reading.Device, reading)
	if p.opened.Load() && len(p.engine.Status().Jobs) > 0 { // an idle daemon keeps its log quiet
		p.timeline.AddReading(reading)
	}
}

// describe fills in a card's sensors and its free memory, which counts other
// processes' use if NVML tells it.
func (s *cardSensors) describe(card *link.Card) {
	card.Sensors = map[string]float64{}
	stored, _ := s.latest.Load(card.Ordinal)
	if reading, ok := stored.(gauge.Reading); ok {
		for _, sensor := range Sensors() {
			if value := sensor.read(reading); !math.IsNaN(value) {
				card.Sensors[sensor.Name] = value
			}
		}
	}
	card.Free = max(card.Total-max(card.Held, int64(card.Sensors[memorySensor])), 0)
}
