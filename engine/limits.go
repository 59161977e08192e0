package engine

import (
	"cmp"

	"github.com/kilnzk/kiln/engine/internal/budget"
	"github.com/kilnzk/kiln/internal/backend"
)

const defaultWorkersPerDevice = 2

// limits bound the witnesses of one class: those being computed, those that with them wait for a
// device, and those that the devices hold.
type limits struct{ workers, depth, beyondQueue int }

// limits applies the defaults that depend on the kind of witness.
func (c *Config) limits(devices int, witnessBytes int64, serial bool) limits {
	workers := devices + 1
	if serial { // Each keeps about two cores busy. Eight for each device bound their memory.
		workers = max(workers, min(c.SynthesisThreads/2, 8*devices))
	}
	// Each device has its workers' partitions and one in verification. If verification lags,
	// synthesis waits for it.
	l := limits{workers: cmp.Or(c.SynthesisWorkers, workers), beyondQueue: devices * (cmp.Or(c.WorkersPerDevice, defaultWorkersPerDevice) + 1)}
	l.depth = cmp.Or(c.QueueDepth, l.workers)
	if !serial && witnessBytes > backend.HugeWitness { // It takes every core, so a second would start no sooner.
		l.depth = min(l.depth, devices)
	}
	return l
}

// WitnessBuffers returns how many witnesses of a circuit's key an engine with so many devices holds
// while jobs keep it busy. group is the number of partitions that share a pass on a card, or zero.
func (c Config) WitnessBuffers(devices int, witnessBytes int64, group int) int {
	l := c.limits(devices, witnessBytes, false)
	return cmp.Or(devices*group, l.depth) + l.beyondQueue
}

// CheckMemory says why MemoryBudget, which must be set, cannot hold so many bytes of witnesses
// beside a key's points. If it cannot hold one witness, the key's jobs fail.
func (c Config) CheckMemory(pointBytes, witnessBytes int64) error {
	return budget.New(c.MemoryBudget-c.KeyCache).Check(pointBytes, witnessBytes, 0)
}
