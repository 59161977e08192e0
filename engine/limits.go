package engine

import (
	"cmp"

	"github.com/kilnzk/kiln/engine/internal/budget"
	"github.com/kilnzk/kiln/internal/backend"
)

const defaultWorkersPerDevice = 2

// limits bound the witnesses of one class. workers is for those being computed, depth for those plus the
// queued ones, and beyondQueue for those on a device or in verification.
type limits struct{ workers, depth, beyondQueue int }

// limits applies the defaults that depend on the kind of witness.
func (c *Config) limits(devices int, witnessBytes int64, serial bool) limits {
	workers := devices + 1
	if serial { // Such a synthesis uses about two cores. At most eight for each device bounds their memory.
		workers = max(workers, min(c.SynthesisThreads/2, 8*devices))
	}
	// Each device has its workers' partitions and one in verification. If verification lags,
	// synthesis waits for it.
	l := limits{workers: cmp.Or(c.SynthesisWorkers, workers), beyondQueue: devices * (cmp.Or(c.WorkersPerDevice, defaultWorkersPerDevice) + 1)}
	l.depth = cmp.Or(c.QueueDepth, l.workers)
	if !serial && witnessBytes > backend.HugeWitness { // One synthesis takes every core, so a second at once gains nothing.
		l.depth = min(l.depth, devices)
	}
	return l
}

// WitnessBuffers returns how many witnesses of one circuit a busy engine holds, given its number of
// devices. group is the number of partitions that share a pass on a card, or zero.
func (c Config) WitnessBuffers(devices int, witnessBytes int64, group int) int {
	l := c.limits(devices, witnessBytes, false)
	return cmp.Or(devices*group, l.depth) + l.beyondQueue
}

// CheckMemory says why MemoryBudget, which must be set, cannot hold witnessBytes beside pointBytes of a
// key's points. If it cannot hold one witness, the key's jobs fail.
func (c Config) CheckMemory(pointBytes, witnessBytes int64) error {
	return c.newBudget().Check(pointBytes, witnessBytes, 0)
}

func (c *Config) newBudget() *budget.Budget { return budget.New(c.MemoryBudget - c.fixedKeyCache()) }
