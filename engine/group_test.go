package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/testhook"
)

func TestAJobSharesOnePass(t *testing.T) {
	for _, switches := range []testhook.Switches{{}, {SingleWorker: true}, {NoPrestaging: true}} {
		runRig(t, setup{}, func(t *testing.T, r *rig) {
			require.NoError(t, r.SetSwitches(t.Context(), switches))
			r.succeed(r.startMany(5, groupedModel(), PriorityNormal, 10)...)
			assert.Equal(t, 5, r.fakes[0].Stats().Passes)
			assert.Equal(t, switches == testhook.Switches{}, r.kernelIdleTime() == 0)
			assert.Len(t, r.events(Pickup, Released), 2*50)
			assert.LessOrEqual(t, r.Status().Counters.BuffersAllocated, int64(12+5))
			for _, event := range r.events(ComputeEnd, Released) {
				require.NoError(t, event.Err)
				require.Less(t, event.Worker, 2)
			}
		})
	}
}

func TestALonePartitionWaitsForNoCompany(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		m := groupedModel()
		assert.Zero(t, r.prove(m, PriorityNormal, 1).Queue)
		m.synthesis = time.Minute
		assert.Zero(t, r.prove(m, PriorityNormal, 3).Queue)
	})
}

func TestATightBudgetMakesGroupsSmaller(t *testing.T) {
	runRig(t, setup{Config: Config{MemoryBudget: 200 * mib}}, func(t *testing.T, r *rig) {
		r.succeed(r.startMany(3, groupedModel(), PriorityNormal, 10)...)
		assert.Equal(t, 3, r.fakes[0].Stats().LargestGroup)
	})
}

func TestAGroupOutlivesACancelledJob(t *testing.T) {
	for delay := 100 * ms; delay < 8*time.Second; delay += 450 * ms {
		runRig(t, setup{}, func(t *testing.T, r *rig) {
			m := groupedModel()
			r.preload(m)
			kept, cancelled := r.start(r.job(m, PriorityNormal, 3)), r.start(r.job(m, PriorityNormal, 7))
			time.Sleep(delay)
			cancelled.cancel()
			r.succeed(kept)
			if err := cancelled.wait(); err != nil {
				require.ErrorIs(t, err, context.Canceled)
			}
			status := r.Status()
			assert.Zero(t, status.Devices[0].Failures+status.Counters.Retries+status.Counters.StaleCompletions)
		})
	}
}

func TestUrgentWorkPreemptsAGroup(t *testing.T) {
	runRig(t, setup{Config: Config{Watchdog: 5 * time.Second}}, func(t *testing.T, r *rig) {
		m, window, winning := groupedModel(), windowModel(), winningModel()
		window.costs.Batches = 200
		r.preload(winning, m, window)
		idleWinning, idleWindow := r.prove(winning, PriorityCritical, 1).Total, r.prove(window, PriorityHigh, 1).Total
		load := r.startMany(3, m, PriorityNormal, 10)
		for range 10 {
			time.Sleep(317 * ms)
			require.LessOrEqual(t, r.prove(winning, PriorityCritical, 1).Total, idleWinning+3*m.costs.Batch)
		}
		require.LessOrEqual(t, r.prove(window, PriorityHigh, 1).Total, idleWindow+3*m.costs.Batch)
		r.succeed(load...)
		assert.Zero(t, r.Status().Devices[0].Failures, "a pending run does not hang")
	})
}

func TestASpoiltPassIsOneStrikeAndItsPartitionsAreRedoneAlone(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{failing(fake.PassBatch, fake.ErrCorrupt, onCall(5))}}, func(t *testing.T, r *rig) {
		r.prove(groupedModel(), PriorityNormal, 10)
		status := r.Status()
		assert.Equal(t, [2]int64{1, 10}, [2]int64{status.Devices[0].Failures, status.Counters.Retries})
		assert.Equal(t, 1+10, r.fakes[0].Stats().Passes)
	})
}

func TestACardThatSpoilsEverySharedPassStopsGrouping(t *testing.T) {
	broken := func(int) bool { return true }
	for _, c := range []struct{ jobs, partitions int }{{1, 10}, {1, 2}, {4, 10}, {4, 2}} {
		runRig(t, setup{cards: []fake.Options{failing(fake.SharedBatch, fake.ErrCorrupt, broken)}}, func(t *testing.T, r *rig) {
			m := groupedModel()
			for range failuresToRetire {
				r.succeed(r.startMany(c.jobs, m, PriorityNormal, c.partitions)...)
			}
			before := r.Status()
			r.succeed(r.startMany(c.jobs, m, PriorityNormal, c.partitions)...)
			after := r.Status()
			require.NoError(t, after.Devices[0].Fault, c)
			assert.True(t, after.Devices[0].Ungrouped, c)
			assert.GreaterOrEqual(t, before.Devices[0].Failures, int64(failuresToRetire), c)
			assert.Equal(t, before.Counters.Retries, after.Counters.Retries, c)
		})
	}
}

func TestAGoodPassBetweenSpoiltOnesKeepsGroups(t *testing.T) {
	var spoil atomic.Bool
	card := failing(fake.SharedBatch, fake.ErrCorrupt, func(int) bool { return spoil.Load() })
	runRig(t, setup{cards: []fake.Options{card}}, func(t *testing.T, r *rig) {
		m := groupedModel()
		for _, bad := range []bool{true, true, false, true, true, false} {
			spoil.Store(bad)
			r.prove(m, PriorityNormal, 10)
		}
		assert.Equal(t, 6+4*10, r.fakes[0].Stats().Passes)
		assert.False(t, r.Status().Devices[0].Ungrouped)
	})
}

func TestAGroupMovesOffACardThatFailsInMidPass(t *testing.T) {
	for _, err := range []error{errHang, device.ErrFault} {
		broken := failing(fake.PassBatch, err, func(call int) bool { return call >= 9 })
		runRig(t, setup{cards: []fake.Options{broken, {}}}, func(t *testing.T, r *rig) {
			m := groupedModel()
			r.preload(m)
			r.succeed(r.startMany(2, m, PriorityNormal, 10)...)
			require.Error(t, r.Status().Devices[0].Fault)
			assert.Len(t, r.events(SynthStart), 20, "no witness is thrown away")
			assert.LessOrEqual(t, r.fakes[1].Stats().Passes, 3+failuresToRetire)
		})
	}
}

func TestAJobKeepsToOneCardWhileThereAreJobsEnough(t *testing.T) {
	for jobs, wantCards := range map[int]int{1: 2, 6: 1} {
		runRig(t, setup{cards: make([]fake.Options, 2)}, func(t *testing.T, r *rig) {
			m := groupedModel()
			r.preload(m)
			calls := r.startMany(jobs, m, PriorityNormal, 10)
			r.succeed(calls...)
			cards := map[string]map[int]bool{}
			for _, c := range calls {
				cards[c.ID] = map[int]bool{}
			}
			for _, event := range r.events(Pickup) {
				cards[event.Job][event.Device] = true
			}
			// The first began before the others had arrived.
			for _, c := range calls[min(1, jobs-1):] {
				assert.Len(t, cards[c.ID], wantCards, c.ID)
			}
			assert.InDelta(t, 5*jobs, r.Status().Devices[0].Partitions, 1)
		})
	}
}

func TestKeysFromFilesShareACardAndNeedNoHostMemory(t *testing.T) {
	s := setup{Config: Config{MemoryBudget: 10 * gib}, cards: []fake.Options{{Memory: 23 * gib}}}
	runRig(t, s, func(t *testing.T, r *rig) {
		m, window := groupedModel(), windowModel()
		r.preload(m)
		time.Sleep(time.Hour)
		r.prove(window, PriorityHigh, 1)
		assert.Equal(t, m.costs.Workspace, r.Status().Keys[0].DeviceBytes)
		r.prove(m, PriorityNormal, 10)
		status := r.Status()
		assert.Equal(t, window.costs.Workspace, status.Keys[1].DeviceBytes)
		assert.Zero(t, status.Memory.Keys+status.Counters.KeyEvictions)
	})
}

func TestJobsShareAPassOnlyWithNoOtherKeysJobBetweenThem(t *testing.T) {
	for between, largest := range map[bool]int{false: 8, true: 4} {
		runRig(t, setup{}, func(t *testing.T, r *rig) {
			m, other := groupedModel(), groupedModel().named("other")
			other.costs.Batches = 100
			r.preload(m, other)
			// The first keeps the card busy until the others have all been enqueued.
			models, sizes := []*model{other, m, m}, []int{2, 4, 4}
			if between {
				models, sizes = []*model{other, m, other, m}, []int{1, 4, 1, 4}
			}
			var calls []*call
			for i := range models {
				calls = append(calls, r.start(r.job(models[i], PriorityNormal, sizes[i])))
				time.Sleep(ms)
			}
			r.succeed(calls...)
			assert.Equal(t, largest, r.fakes[0].Stats().LargestGroup)
		})
	}
}

// 10 GiB is what the daemon leaves the engine on a host of 16.
func TestLargeGroupsLeaveRoomForAWindowPoStsWitness(t *testing.T) {
	runRig(t, setup{Config: Config{MemoryBudget: 10 * gib}, cards: make([]fake.Options, 2)}, func(t *testing.T, r *rig) {
		m, window := groupedModel(), windowModel()
		m.witnessBytes, m.costs.Group, m.costs.PassBatches = 67*mib, 48, 400
		r.preload(m, window)
		idle := r.prove(window, PriorityHigh, 1).Total
		load := r.startMany(12, m, PriorityNormal, 10)
		time.Sleep(5 * time.Second)
		assert.Less(t, r.prove(window, PriorityHigh, 1).Total, idle+time.Second)
		r.succeed(load...)
		assert.Greater(t, r.fakes[0].Stats().LargestGroup, 10, "jobs still share passes")
	})
}

func TestASlowCardKeepsNoJobsThatAnotherCouldStart(t *testing.T) {
	took := map[int]time.Duration{}
	for _, group := range []int{10, 48} {
		slow := failing(fake.Batch, nil, func(int) bool { time.Sleep(100 * ms); return false })
		runRig(t, setup{cards: []fake.Options{slow, {}}}, func(t *testing.T, r *rig) {
			m := groupedModel()
			m.costs.Group = group
			r.preload(m)
			start := time.Now()
			r.succeed(r.startMany(10, m, PriorityNormal, 10)...)
			took[group] = time.Since(start)
			assert.Zero(t, r.Status().Counters.Retries)
		})
	}
	assert.LessOrEqual(t, took[48], took[10])
}
