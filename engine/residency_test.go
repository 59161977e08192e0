package engine

import (
	"context"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
)

// oneLargeKey has room for the circuit of the seal key or of the window key, but not for both.
var oneLargeKey = setup{cards: []fake.Options{{Memory: 16 * gib}}}

func TestPreloadAndEvict(t *testing.T) {
	runRig(t, setup{cards: make([]fake.Options, 2)}, func(t *testing.T, r *rig) {
		seal := sealModel()
		for _, want := range []bool{false, true} {
			already, err := r.Preload(t.Context(), r.key(seal))
			require.NoError(t, err)
			assert.Equal(t, want, already)
		}
		assert.Equal(t, []int{0, 1}, r.Status().Keys[0].Devices)

		c := r.start(r.job(seal, PriorityNormal, 10))
		assert.Equal(t, 1, r.Status().Keys[0].Jobs)
		freed, wasLoaded, err := r.Evict(t.Context(), "seal")
		require.NoError(t, err)
		assert.True(t, wasLoaded)
		assert.EqualValues(t, 2*58*gib, freed)
		assert.Zero(t, r.fakes[0].Stats().Keys+r.fakes[1].Stats().Keys)
		r.succeed(c)
		synctest.Wait()
		assert.Zero(t, r.Status().Memory.Used)
		assert.EqualValues(t, 2, r.Status().Counters.KeyLoads)

		_, wasLoaded, err = r.Evict(t.Context(), "seal")
		require.NoError(t, err)
		assert.False(t, wasLoaded)
	})
}

func TestLoadOutlivesACancelledJob(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.Prove(ctx, r.job(sealModel(), PriorityNormal, 1))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"seal"}, r.loadedKeys())
	})
}

func TestSmallKeyLoadsWhileALargeOneDoes(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		c, winning := r.start(r.job(sealModel(), PriorityNormal, 1)), winningModel()
		assert.Equal(t, winning.costs.Load, r.prove(winning, PriorityCritical, 1).KeyLoad)
		r.succeed(c)
	})
}

func TestAnIdleKeyGivesWayToOneThatStreams(t *testing.T) {
	for name, c := range map[string]struct {
		card     int64
		idle     time.Duration
		priority Priority
		preload  bool
		evicted  bool
	}{
		"idle for long":         {card: 23 * gib, idle: time.Hour, evicted: true},
		"and during the job":    {card: 23 * gib, idle: 4 * time.Minute, evicted: true},
		"used lately":           {card: 23 * gib, idle: time.Minute},
		"preloaded":             {card: 23 * gib, idle: time.Hour, preload: true},
		"an urgent job's":       {card: 23 * gib, idle: time.Hour, priority: PriorityHigh},
		"the other is resident": {card: 80 * gib, idle: time.Hour},
	} {
		runRig(t, setup{cards: []fake.Options{{Memory: c.card}}}, func(t *testing.T, r *rig) {
			if r.prove(winningModel(), PriorityNormal, 1); c.preload {
				r.preload(windowModel())
			}
			r.prove(windowModel(), c.priority, 1)
			time.Sleep(c.idle)
			r.prove(sealModel(), PriorityNormal, 100)
			assert.Equal(t, c.evicted, !slices.Contains(r.loadedKeys(), "window"), name)
			assert.Contains(t, r.loadedKeys(), "winning", name)
		})
	}
}

func TestAKeysHostMemoryIsFreedForAnother(t *testing.T) {
	runRig(t, setup{Config: Config{MemoryBudget: 50 * gib}}, func(t *testing.T, r *rig) {
		seal, snap := sealModel(), sealModel().named("snap")
		seal.costs.Host, snap.costs.Host = 44*gib, 33*gib
		r.preload(winningModel(), seal)
		assert.Equal(t, seal.costs.Host, r.Status().Keys[0].HostBytes)
		r.prove(snap, PriorityNormal, 1)
		assert.Equal(t, []string{"snap", "winning"}, r.loadedKeys())
		assert.Equal(t, snap.costs.Host, r.Status().Memory.Keys)
	})
}

func TestPressureEvictsTheKeyLongestUnused(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{{Memory: 30 * gib}}}, func(t *testing.T, r *rig) {
		a, b, c := sealModel().named("a"), sealModel().named("b"), sealModel().named("c")
		r.preload(winningModel(), a, b)
		r.prove(a, PriorityNormal, 1)
		r.prove(c, PriorityNormal, 1)
		assert.Equal(t, []string{"a", "c", "winning"}, r.loadedKeys())
	})
}

func TestKeysSwitchByWholeJobs(t *testing.T) {
	runRig(t, oneLargeKey, func(t *testing.T, r *rig) {
		seal, snap := sealModel(), sealModel().named("snap")
		var calls []*call
		for _, m := range []*model{seal, seal, snap, seal, snap, snap} {
			calls = append(calls, r.start(r.job(m, PriorityNormal, 10)))
		}
		r.succeed(calls...)
		assert.Equal(t, 4, r.fakes[0].Stats().Loads)
		assert.Len(t, r.events(SynthStart), 60, "no witness is thrown away")
		assert.True(t, slices.IsSortedFunc(calls, func(a, b *call) int { return a.ended.Compare(b.ended) }))
	})
}

func TestUrgentKeyDoesNotWaitForQueuedJobs(t *testing.T) {
	runRig(t, oneLargeKey, func(t *testing.T, r *rig) {
		seal, window, winning := sealModel(), windowModel(), winningModel()
		r.preload(winning, seal)
		load := r.startMany(3, seal, PriorityNormal, 126)
		time.Sleep(5 * time.Second)
		urgent := r.start(r.job(window, PriorityHigh, 3))
		time.Sleep(5 * time.Second)
		assert.Zero(t, r.prove(winning, PriorityCritical, 1).KeyLoad)
		r.succeed(urgent)
		assert.Less(t, urgent.result.Timings.KeyLoad, window.costs.Load+2*time.Second, "it waits for two partitions")
		r.succeed(load...)
		assert.Equal(t, 4, r.fakes[0].Stats().Loads)
	})
}

func TestUrgentJobsInARowShareOneLoad(t *testing.T) {
	runRig(t, oneLargeKey, func(t *testing.T, r *rig) {
		load := r.startMany(3, sealModel(), PriorityNormal, 10)
		time.Sleep(20 * time.Second)
		for range 5 {
			r.prove(windowModel(), PriorityHigh, 1)
			time.Sleep(2 * time.Second)
		}
		r.succeed(load...)
		assert.Equal(t, 3, r.fakes[0].Stats().Loads)
	})
}

func TestUrgentKeyTakesOnlyTheCardsItCanUse(t *testing.T) {
	s := oneLargeKey
	s.cards = slices.Repeat(s.cards, 3)
	runRig(t, s, func(t *testing.T, r *rig) {
		seal := sealModel()
		r.preload(seal)
		load := r.startMany(3, seal, PriorityNormal, 126)
		r.prove(windowModel(), PriorityHigh, 1)
		assert.EqualValues(t, 1, r.Status().Counters.KeyEvictions)
		assert.Greater(t, r.Status().Counters.Partitions, int64(40), "the other cards went on sealing")
		r.succeed(load...)
		assert.Len(t, r.Status().Keys[0].Devices, 3, "the seal key spread back")
	})
}

func TestWhatCannotFitIsAClearError(t *testing.T) {
	for message, s := range map[string]setup{
		"not enough device memory":        {cards: []fake.Options{{Memory: 4 * gib}}},
		"host memory budget of 20 GiB":    {Config: Config{MemoryBudget: 20 * gib}},
		"and 4.1 GiB for witnesses":       {Config: Config{MemoryBudget: 2 * gib}},
		"taken by another process: not e": {cards: []fake.Options{failing(fake.Load, wrap("taken by another process", device.ErrNoRoom), onCall(2))}},
	} {
		runRig(t, s, func(t *testing.T, r *rig) {
			r.preload(winningModel())
			window := windowModel()
			window.costs.Host = 30 * gib
			err := r.start(r.job(window, PriorityHigh, 1)).wait()
			require.ErrorIs(t, err, ErrOutOfMemory)
			require.ErrorContains(t, err, message)
			assert.Equal(t, []string{"winning"}, r.loadedKeys())
			assert.Zero(t, r.Status().Devices[0].Failures)
		})
	}
}

func TestShortageDuringARunIsNotAFault(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{failing(fake.Upload, device.ErrNoRoom, always)}}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.start(r.job(sealModel(), PriorityNormal, 10)).wait(), ErrOutOfMemory)
		assert.Zero(t, r.Status().Devices[0].Failures)
	})
}

func TestKeyGoesToTheCardThatHasRoom(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{{Memory: 4 * gib}, {}}}, func(t *testing.T, r *rig) {
		r.preload(sealModel())
		r.prove(sealModel(), PriorityNormal, 10)
		assert.Equal(t, []int{1}, r.Status().Keys[0].Devices)
	})
}

func TestKeyWaitsForBuffersToMakeWay(t *testing.T) {
	runRig(t, setup{Config: Config{MemoryBudget: 44 * gib}}, func(t *testing.T, r *rig) {
		load := r.startMany(1, windowModel(), PriorityNormal, 20)
		time.Sleep(time.Minute)
		require.Greater(t, r.Status().Memory.Buffers, int64(8*gib))
		snap := sealModel()
		snap.costs.Host = 38 * gib
		r.prove(snap, PriorityHigh, 2)
		r.succeed(load...)
		assert.Equal(t, 2, r.fakes[0].Stats().Loads)
	})
}

func TestPeakMemoryIsIndependentOfJobsAndPartitions(t *testing.T) {
	var peaks []int64
	for _, size := range [][2]int{{10, 10}, {100, 10}, {10, 126}} {
		runRig(t, setup{}, func(_ *testing.T, r *rig) {
			seal := sealModel()
			seal.costs.Batch, seal.costs.Batches = 900*ms, 1
			r.succeed(r.startMany(size[0], seal, PriorityNormal, size[1])...)
			peaks = append(peaks, r.Status().Memory.Peak)
		})
	}
	assert.Equal(t, []int64{300 * mib, 300 * mib, 300 * mib}, peaks)
}

func TestResidentMemoryStaysWithinTheBudget(t *testing.T) {
	const budget, slack = 200 * mib, 40 * mib // the slack is for the Go heap
	runRig(t, setup{Config: Config{MemoryBudget: budget}}, func(t *testing.T, r *rig) {
		debug.FreeOSMemory() // so that none of the heap is returned meanwhile
		before := residentBytes(t)
		seal := sealModel()
		seal.fillsWitness = true
		r.succeed(r.startMany(4, seal, PriorityNormal, 5)...)
		assert.InDelta(t, 3*seal.witnessBytes, residentBytes(t)-before, slack)
		require.NoError(t, r.Close())
		assert.InDelta(t, 0, residentBytes(t)-before, slack)
	})
}

func residentBytes(t *testing.T) int {
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
	require.NoError(t, err)
	return pages * os.Getpagesize()
}

func TestHugeBuffersAreReusedThenFreed(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		r.prove(winningModel(), PriorityCritical, 1)
		r.prove(windowModel(), PriorityHigh, 12)
		assert.LessOrEqual(t, r.Status().Counters.BuffersAllocated, int64(1+4))
		time.Sleep(hugeBufferIdleTime)
		synctest.Wait()
		assert.EqualValues(t, 12*mib, r.Status().Memory.Buffers)
	})
}

// 10 GiB is what the daemon leaves the engine on a host of 16.
func TestASmallHostProvesWindowPoStBesideSealsAndTheKeyCache(t *testing.T) {
	for cache, want := range map[int64]error{0: nil, NoKeyCache: nil, 5 * gib: nil, 6 * gib: ErrOutOfMemory} {
		s := setup{Config: Config{MemoryBudget: 10 * gib, KeyCache: cache}, cards: []fake.Options{{Memory: 16 * gib}}}
		runRig(t, s, func(t *testing.T, r *rig) {
			window := windowModel()
			load := r.startMany(5, groupedModel(), PriorityNormal, 10)
			time.Sleep(20 * time.Second)
			require.ErrorIs(t, r.start(r.job(window, PriorityHigh, 3)).wait(), want)
			r.succeed(load...)
			status := r.Status()
			assert.Zero(t, status.Counters.KeyEvictions)
			assert.Equal(t, max(0, cache), status.Memory.KeyCache)
			assert.LessOrEqual(t, status.Memory.Peak, status.Memory.Budget-max(0, cache))
		})
	}
}
