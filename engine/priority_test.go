package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine/internal/budget"
	"github.com/kilnzk/kiln/internal/backend/fake"
)

func TestJobsFinishByPriorityThenAge(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal := sealModel()
		var calls []*call
		for _, priority := range []Priority{PriorityLow, PriorityNormal, PriorityHigh, PriorityNormal, PriorityCritical, PriorityHigh} {
			calls = append(calls, r.start(r.job(seal, priority, 4)))
		}
		r.succeed(calls...)
		want := []*call{calls[4], calls[2], calls[5], calls[1], calls[3], calls[0]}
		assert.True(t, slices.IsSortedFunc(want, func(a, b *call) int { return a.ended.Compare(b.ended) }))
	})
}

// The budget leaves room for the reserve and nothing more, and both other classes
// are full.
func TestCriticalJobWaitsOnlyForOneKernelBatch(t *testing.T) {
	for name, s := range map[string]setup{
		"roomy":    {},
		"one slot": {Config: Config{WorkersPerDevice: 1}},
		"tight":    {Config: Config{MemoryBudget: 4*gib + budget.CriticalReserve}, cards: []fake.Options{{Memory: 160 * gib}}},
	} {
		runRig(t, s, func(t *testing.T, r *rig) {
			seal, window, winning := sealModel(), windowModel(), winningModel()
			r.preload(winning, seal, window)
			idle := r.prove(winning, PriorityCritical, 1).Total
			load := r.startMany(5, seal, PriorityNormal, 10)
			for i := range 60 {
				if i == 20 {
					load = append(load, r.start(r.job(window, PriorityHigh, 3)))
				}
				time.Sleep(617 * ms)
				// The holder may also be waiting for its upload.
				limit := idle + window.costs.Batch + window.costs.Upload
				require.LessOrEqual(t, r.prove(winning, PriorityCritical, 1).Total, limit, name)
			}
			r.succeed(load...)
			assert.Greater(t, r.Status().Counters.Preemptions, int64(30), name)
		})
	}
}

func TestPreemptedRunResumesBeforeItsClass(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal, winning := sealModel(), winningModel()
		r.preload(winning, seal)
		c := r.start(r.job(seal, PriorityNormal, 10))
		for range 20 {
			time.Sleep(300 * ms)
			r.prove(winning, PriorityCritical, 1)
		}
		r.succeed(c)
		assert.Greater(t, r.Status().Counters.Preemptions, int64(10))
		assert.Zero(t, r.fakes[0].Stats().Restarts)
	})
}

func TestHighPriorityTakesTheCardFromSealing(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal, window := sealModel(), windowModel()
		r.preload(seal, window)
		idle := r.prove(window, PriorityHigh, 3).Total
		load := r.startMany(10, seal, PriorityNormal, 10)
		time.Sleep(5 * time.Second)
		assert.LessOrEqual(t, r.prove(window, PriorityHigh, 3).Total, idle+seal.costs.Batch)
		r.succeed(load...)
		assert.Equal(t, 1, r.fakes[0].Stats().Restarts)
		assert.Equal(t, 2, r.fakes[0].Stats().Loads)
	})
}

// The urgent job needs a slot that a preempted run holds, and a stream of other
// urgent jobs could keep that run from ever finishing.
func TestNoPriorityInversionOverASlot(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal, other := sealModel(), sealModel().named("other")
		other.synthesis = 100 * ms
		r.preload(seal, other)
		load := r.startMany(2, seal, PriorityNormal, 10)
		time.Sleep(3 * time.Second)
		load = append(load, r.start(r.job(other, PriorityHigh, 2)))
		urgent := r.start(r.job(seal, PriorityHigh, 1))
		later := r.startMany(20, other, PriorityHigh, 1)
		r.succeed(slices.Concat(load, later, []*call{urgent})...)
		assert.True(t, urgent.ended.Before(later[2].ended))
	})
}

func TestOverloadIsCountedForEachPriority(t *testing.T) {
	runRig(t, setup{Config: Config{MaxJobs: 3}}, func(t *testing.T, r *rig) {
		seal := sealModel()
		load := r.startMany(3, seal, PriorityNormal, 10)
		now := time.Now()
		refused := r.start(r.job(seal, PriorityNormal, 10))
		require.ErrorIs(t, refused.wait(), ErrOverloaded)
		assert.Equal(t, now, refused.ended)
		r.prove(winningModel(), PriorityCritical, 1)
		r.succeed(load...)
		r.prove(seal, PriorityNormal, 1)
		assert.Len(t, r.events(JobEnd), 5)
	})
}
