package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/testhook"
)

func TestOnlyUrgentJobsGoByDeadline(t *testing.T) {
	for priority, order := range map[Priority][]int{PriorityHigh: {3, 1, 4, 0, 2}, PriorityNormal: {0, 1, 2, 3, 4}} {
		runRig(t, setup{}, func(t *testing.T, r *rig) {
			window := windowModel()
			var calls []*call
			for _, timeout := range []time.Duration{0, time.Hour, 0, time.Hour / 2, time.Hour} {
				calls = append(calls, r.startWithin(timeout, r.job(window, priority, 2)))
			}
			r.succeed(calls...)
			assert.True(t, slices.IsSortedFunc(order, func(a, b int) int { return calls[a].ended.Compare(calls[b].ended) }), priority)
		})
	}
}

func TestDeadlineAtRiskIsWarnedOfInTime(t *testing.T) {
	log, logger := newLog()
	runRig(t, setup{Config: Config{Logger: logger}}, func(t *testing.T, r *rig) {
		window := windowModel()
		r.preload(window)
		usual := r.prove(window, PriorityHigh, 3).Total
		r.succeed(r.startWithin(3*usual, r.job(window, PriorityHigh, 3)))
		time.Sleep(time.Hour)
		require.NoError(t, r.Flush(t.Context()))
		assert.Zero(t, log.count("deadline is at risk"))

		window.synthesis *= 3
		slow := r.startWithin(3*usual, r.job(window, PriorityHigh, 3))
		time.Sleep(3*usual/2 + ms)
		assert.EqualValues(t, 1, r.Status().Counters.DeadlinesAtRisk)
		r.succeed(slow)

		// Job.Due only warns.
		late := r.job(window, PriorityHigh, 1)
		late.Due = time.Now().Add(time.Second)
		_, err := r.Prove(t.Context(), late)
		require.NoError(t, err)
	})
	assert.Equal(t, 2, log.count("deadline is at risk"))
}

func TestCardSetAsideServesOnlyUrgentJobs(t *testing.T) {
	runRig(t, setup{cards: make([]fake.Options, 2), Config: Config{UrgentDevices: []int{1}}}, func(t *testing.T, r *rig) {
		seal, winning := sealModel(), winningModel()
		r.preload(seal)
		_, err := r.PreloadUrgent(t.Context(), r.key(winning))
		require.NoError(t, err)
		idle := r.prove(winning, PriorityCritical, 1).Total
		before := r.fakes[1].Stats().Runs

		load := r.startMany(3, seal, PriorityNormal, 10)
		for range 10 {
			time.Sleep(1617 * ms)
			assert.Equal(t, idle, r.prove(winning, PriorityCritical, 1).Total)
		}
		r.succeed(load...)
		assert.Equal(t, 1, r.fakes[1].Stats().Loads)
		assert.Equal(t, before+10, r.fakes[1].Stats().Runs)
		assert.Zero(t, r.Status().Counters.Preemptions)
	})
}

func TestCardSetAsideTakesAllWorkWhenItIsTheLast(t *testing.T) {
	cards := []fake.Options{failing(fake.Batch, device.ErrFault, always), {}}
	runRig(t, setup{cards: cards, Config: Config{UrgentDevices: []int{1}}}, func(t *testing.T, r *rig) {
		r.prove(sealModel(), PriorityNormal, 10)
		assert.EqualValues(t, 10, r.Status().Devices[1].Partitions)
	})
}

func TestOnlyASpareCardCanBeSetAside(t *testing.T) {
	for want, ordinal := range map[string]int{"no card is left": 0, "card 3": 3} {
		card := fake.New(fake.Options{})
		_, err := New(testhook.With(t.Context(), &testhook.Hooks{Devices: []backend.Device{card}}), Config{Devices: []int{0}, UrgentDevices: []int{ordinal}})
		require.ErrorContains(t, err, want)
		assert.NoError(t, card.Check())
	}
}
