package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kilnzk/kiln/internal/backend/fake"
)

// solverModel has a huge witness that takes few cores, and seven times as long as its kernels.
func solverModel() *model {
	return &model{name: "solver", witnessBytes: 300 * mib, heapBytes: 300 * mib, serial: true, synthesis: 700 * ms,
		costs: fake.Costs{Workspace: gib, Points: gib, Batch: 100 * ms, Batches: 1}}
}

func TestSerialWitnessesFillTheHost(t *testing.T) {
	for _, c := range []struct {
		Config
		atOnce int
	}{
		{Config{SynthesisThreads: 2}, 2},
		{Config{SynthesisThreads: 14}, 7},
		{Config{SynthesisThreads: 56}, 8},
		{Config{SynthesisThreads: 14, SynthesisWorkers: 3}, 3},
	} {
		runRig(t, setup{Config: c.Config}, func(t *testing.T, r *rig) {
			r.succeed(r.startMany(30, solverModel(), PriorityNormal, 1)...)
			assert.Equal(t, c.atOnce, r.Status().Occupancy.Peak[Synthesizing])
			if c.atOnce >= 7 {
				assert.Equal(t, time.Duration(0), r.kernelIdleTime())
			}
		})
	}
}

func TestBudgetCountsASolversHeap(t *testing.T) {
	runRig(t, setup{Config: Config{SynthesisThreads: 14, MemoryBudget: 2 * gib}}, func(t *testing.T, r *rig) {
		r.succeed(r.startMany(10, solverModel(), PriorityNormal, 1)...)
		memory := r.Status().Memory
		assert.EqualValues(t, 3*600*mib, memory.Peak)
		assert.EqualValues(t, 3*300*mib, memory.Pinned)
	})
}
