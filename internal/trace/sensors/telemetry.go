// Package sensors reads what the hardware says about a run: the cards' sensors
// through NVML, and the process's own memory and CPU time.
package sensors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

// ErrUnavailable is wrapped by Open when the build, the driver or the cards offer
// no sensors. Proving does not need them, so callers should go on without.
var ErrUnavailable = errors.New("no NVML readings")

// A Monitor reads the sensors of some cards.
type Monitor struct {
	cards    []func() gauge.Reading
	shutdown func()
}

// Open finds the sensors of those devices that are GPUs in service, and leaves out any that has
// none. Every error wraps ErrUnavailable.
func Open(devices []engine.DeviceStatus) (*Monitor, error) {
	var gpus []engine.DeviceStatus
	for _, dev := range devices {
		if dev.GPU && dev.Fault == nil {
			gpus = append(gpus, dev)
		}
	}
	if len(gpus) == 0 {
		return nil, fmt.Errorf("%w: no GPU is in use", ErrUnavailable)
	}
	return openNVML(gpus)
}

// Run reads every card once in each interval until ctx ends, and calls report for
// one reading at a time. A reading takes about 42 ms, as the driver counts each
// PCIe direction for 20 ms, so each card has a goroutine of its own and a shorter
// interval gives readings back to back.
func (m *Monitor) Run(ctx context.Context, interval time.Duration, report func(gauge.Reading)) {
	var (
		cards     sync.WaitGroup
		reporting sync.Mutex
	)
	for _, read := range m.cards {
		cards.Go(func() {
			every(ctx, interval, func() {
				reading := read()
				reporting.Lock()
				defer reporting.Unlock()
				report(reading)
			})
		})
	}
	cards.Wait()
}

// Close releases the driver's library. Run must have returned.
func (m *Monitor) Close() { m.shutdown() }

// every calls f at once, and then once in each interval until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}
