package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/synth"
)

func TestQueueIsBounded(t *testing.T) {
	runRig(t, setup{Config: Config{QueueDepth: 3, SynthesisWorkers: 8}}, func(t *testing.T, r *rig) {
		seal := sealModel()
		seal.synthesis = ms
		r.succeed(r.startMany(4, seal, PriorityNormal, 10)...)
		status := r.Status()
		assert.Equal(t, 3, status.Occupancy.Peak[InQueue])
		assert.Equal(t, 3, status.Occupancy.Peak[Synthesizing])
		assert.EqualValues(t, 3+2+1, status.Counters.BuffersAllocated, "queue, workers and verification")
		assert.EqualValues(t, status.Counters.BuffersAllocated, r.cfg.WitnessBuffers(1, mib, 0))
		assert.Equal(t, 6, r.fakes[0].Stats().Pins, "each buffer is pinned once")
	})
}

func TestSlowVerificationHoldsBackSynthesis(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal := sealModel()
		seal.verification = time.Minute
		r.prove(seal, PriorityNormal, 20)
		assert.EqualValues(t, 5, r.Status().Counters.BuffersAllocated)
		assert.Equal(t, 5, Config{}.WitnessBuffers(1, mib, 0))
	})
}

func TestKernelsRunWithoutAGapAcrossJobs(t *testing.T) {
	for _, m := range []*model{sealModel(), windowModel()} {
		runRig(t, setup{}, func(t *testing.T, r *rig) {
			r.succeed(r.startMany(3, m, PriorityNormal, 5)...)
			assert.Zero(t, r.kernelIdleTime(), m.name)
			occupancy := r.Status().Occupancy
			assert.Equal(t, 1, occupancy.Peak[Computing])
			assert.Positive(t, occupancy.Overlapped)

			kernels := r.spans(KernelSpan)
			for _, upload := range r.spans(UploadSpan)[2:] {
				assert.True(t, slices.ContainsFunc(kernels, func(kernel Span) bool {
					return !kernel.Start.After(upload.Start) && kernel.End.After(upload.Start)
				}), "an upload does not overlap another partition's kernels")
			}
		})
	}
}

func TestSwitchesTakeEffectWithoutAReload(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{{Memory: 16 * gib}}}, func(t *testing.T, r *rig) {
		seal, card := sealModel(), r.fakes[0]
		timeWith := func(s testhook.Switches) time.Duration {
			require.NoError(t, r.SetSwitches(t.Context(), s))
			return r.prove(seal, PriorityNormal, 11).Total
		}
		r.preload(seal)
		base := timeWith(testhook.Switches{})
		assert.Equal(t, base+10*seal.costs.Upload, timeWith(testhook.Switches{NoPrestaging: true}))
		assert.Equal(t, base+10*(seal.costs.Upload+seal.costs.Collect), timeWith(testhook.Switches{SingleWorker: true}))

		before := card.Stats().DoubleBuffered
		timeWith(testhook.Switches{SingleBuffer: true})
		assert.Equal(t, before, card.Stats().DoubleBuffered)

		timeWith(testhook.Switches{NoPinning: true})
		assert.Zero(t, card.Stats().PinnedBuffers)
		assert.Equal(t, 1, card.Stats().UnpinnedKeys)
		assert.Zero(t, r.Status().Memory.Pinned)

		assert.Equal(t, base, timeWith(testhook.Switches{}))
		assert.Zero(t, card.Stats().UnpinnedKeys)
		assert.Equal(t, r.Status().Memory.Used, r.Status().Memory.Pinned)
		assert.Equal(t, 1, card.Stats().Loads)
	})
}

// The fake card reports a witness that changes while its run exists, and the rig
// a proof that belongs to another partition.
func TestNoSlotIsReusedEarlyUnderPressure(t *testing.T) {
	for _, switches := range []testhook.Switches{{}, {NoPrestaging: true}} {
		s := setup{Config: Config{WorkersPerDevice: 4, MemoryBudget: 200 * mib}}
		runRig(t, s, func(t *testing.T, r *rig) {
			require.NoError(t, r.SetSwitches(t.Context(), switches))
			seal := sealModel()
			seal.synthesis, seal.costs.Collect = ms, 2*time.Second
			calls := r.startMany(3, seal, PriorityNormal, 5)
			time.Sleep(20 * time.Second)
			r.succeed(append(calls, r.start(r.job(seal, PriorityHigh, 3)))...)
			assert.EqualValues(t, 3, r.Status().Counters.BuffersAllocated)
			assert.Zero(t, r.Status().Counters.Retries)
		})
	}
}

func TestWorkSpreadsOverCards(t *testing.T) {
	runRig(t, setup{cards: make([]fake.Options, 3)}, func(t *testing.T, r *rig) {
		seal := sealModel()
		r.preload(seal)
		timings := r.prove(seal, PriorityNormal, 30)
		for _, dev := range r.Status().Devices {
			assert.EqualValues(t, 10, dev.Partitions)
		}
		assert.Equal(t, 3, r.Status().Occupancy.Peak[Computing])
		assert.Less(t, timings.Total, timings.Compute/2)
	})
}

func TestJobCanBeConfinedToACard(t *testing.T) {
	runRig(t, setup{cards: make([]fake.Options, 2)}, func(t *testing.T, r *rig) {
		on := func(ordinal int) error {
			job := r.job(winningModel(), PriorityNormal, 4)
			job.Device = &ordinal
			_, err := r.Prove(t.Context(), job)
			return err
		}
		require.NoError(t, on(1))
		assert.Zero(t, r.fakes[0].Stats().Runs)
		assert.ErrorIs(t, on(2), ErrBadInput)
	})
}

func TestEventsAndStatusHandBackTheTag(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		job := r.job(sealModel(), PriorityNormal, 2)
		job.Tag = 42
		r.calls.Go(func() {
			_, err := r.Prove(t.Context(), job)
			assert.NoError(t, err)
		})
		for r.Status().Devices[0].Job == "" {
			time.Sleep(10 * ms)
		}
		status := r.Status()
		assert.Equal(t, 42, status.Devices[0].Tag)
		assert.Equal(t, 42, status.Jobs[0].Tag)
		r.calls.Wait()
		assert.Equal(t, 1, status.Occupancy.Now[Computing], "a snapshot does not change")
		events := r.events(JobStart, PartitionDone, JobEnd)
		require.Len(t, events, 4)
		for _, event := range events {
			assert.Equal(t, 42, event.Tag, event.Kind)
		}
	})
}

func TestResultsAreOrderedThoughPartitionsFinishOutOfOrder(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		job := r.job(sealModel(), PriorityNormal, 4)
		job.Partitions[0].Define = func(*synth.Builder) { time.Sleep(time.Minute) }
		r.succeed(r.start(job))
		var order []int
		for _, event := range r.events(PartitionDone) {
			order = append(order, event.Partition)
		}
		assert.Equal(t, []int{1, 2, 3, 0}, order)
	})
}

func TestEventsAndTimingsOfOnePartition(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		timings := r.prove(winningModel(), PriorityNormal, 1)
		assert.Equal(t, Timings{KeyLoad: 300 * ms, Synthesis: 20 * ms, Compute: 31 * ms, Verify: 5 * ms, Total: 357 * ms}, timings)
		var kinds []EventKind
		require.NoError(t, r.Flush(t.Context()))
		for _, event := range r.record {
			if event.Job != "" {
				kinds = append(kinds, event.Kind)
			}
		}
		assert.Equal(t, []EventKind{
			JobStart, SynthStart, SynthEnd, Queued, Pickup, WaitStart, WaitEnd,
			ComputeStart, ComputeEnd, DeviceSpan, Released, VerifyStart, VerifyEnd,
			PartitionDone, JobEnd,
		}, slices.Compact(kinds))
	})
}

// atEveryStage starts a job behind another, waits until it is in each stage in
// turn, and then calls interrupt.
func atEveryStage(t *testing.T, interrupt func(t *testing.T, r *rig, ahead, c *call)) {
	t.Helper()
	for _, kind := range []EventKind{
		JobStart, SynthStart, Queued, WaitStart, ComputeStart, ComputeEnd, VerifyStart,
	} {
		t.Run(fmt.Sprint("after event ", kind), func(t *testing.T) {
			runRig(t, setup{}, func(t *testing.T, r *rig) {
				seal := sealModel()
				seal.synthesis, seal.verification, seal.costs.Load = 100*ms, 20*ms, 50*ms
				ahead, c := r.start(r.job(seal, PriorityNormal, 2)), r.start(r.job(seal, PriorityNormal, 1))
				for !slices.ContainsFunc(r.events(kind), func(event Event) bool { return event.Job == c.ID }) {
					time.Sleep(10 * ms)
					synctest.Wait()
				}
				interrupt(t, r, ahead, c)
			})
		})
	}
}

func TestCancellationAtEveryStage(t *testing.T) {
	atEveryStage(t, func(t *testing.T, r *rig, ahead, c *call) {
		cancelled := time.Now()
		c.cancel()
		require.ErrorIs(t, c.wait(), context.Canceled)
		assert.Equal(t, cancelled, c.ended)
		r.succeed(ahead)
		time.Sleep(100 * ms)
		status := r.Status()
		assert.Equal(t, newOccupancy().Now, status.Occupancy.Now)
		assert.Zero(t, status.Devices[0].Failures)
		assert.EqualValues(t, 1, status.Counters.JobsCancelled)
		r.prove(sealModel(), PriorityNormal, 3)
	})
}

func TestCloseAtEveryStageLeavesNothing(t *testing.T) {
	atEveryStage(t, func(t *testing.T, r *rig, _, c *call) {
		require.NoError(t, r.Close())
		assert.Zero(t, r.Status().Memory.Used)
		require.NoError(t, r.fakes[0].Check())
		require.ErrorIs(t, c.wait(), ErrClosed)
		assert.ErrorIs(t, r.start(c.Job).wait(), ErrClosed)
	})
}

func TestProveOutlastsTheCallersDefinition(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		job, returned := r.job(winningModel(), PriorityNormal, 1), false
		job.Partitions[0].Define = func(*synth.Builder) {
			time.Sleep(time.Minute)
			returned = true
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.Prove(ctx, job)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, returned)
	})
}

func TestShutdownDrainsWithinItsLimit(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal := sealModel()
		short, long := r.start(r.job(seal, PriorityNormal, 2)), r.start(r.job(seal, PriorityNormal, 126))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		shutdown := make(chan error, 1)
		go func() { shutdown <- r.Shutdown(ctx) }()
		synctest.Wait()
		require.ErrorIs(t, r.start(r.job(seal, PriorityCritical, 1)).wait(), ErrClosed)
		r.succeed(short)
		require.ErrorIs(t, long.wait(), ErrClosed)
		assert.ErrorIs(t, <-shutdown, context.DeadlineExceeded)
	})
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		calls := r.startMany(3, sealModel(), PriorityNormal, 10)
		require.NoError(t, r.Shutdown(t.Context()))
		r.succeed(calls...)
	})
}

func TestRefusedPinningOnlyWarns(t *testing.T) {
	log, logger := newLog()
	card := failing(fake.Pin, errors.New("memlock"), always)
	runRig(t, setup{Config: Config{Logger: logger}, cards: []fake.Options{card}}, func(t *testing.T, r *rig) {
		r.prove(sealModel(), PriorityNormal, 10)
		assert.Zero(t, r.Status().Devices[0].Failures)
	})
	assert.Equal(t, 1, log.count("cannot pin"))
}

func TestWaitingForACardCountsAsQueue(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal := sealModel()
		r.preload(seal)
		calls := r.startMany(4, seal, PriorityNormal, 1)
		time.Sleep(1500 * ms)
		assert.Len(t, slices.DeleteFunc(r.Status().Jobs, func(job JobStatus) bool { return !job.Started || !job.WaitsForDevice }), 3)
		r.succeed(calls...)
		for _, c := range calls {
			tm := c.result.Timings
			assert.Equal(t, tm.Total, tm.Queue+tm.Synthesis+tm.Compute+seal.costs.Collect+tm.Verify)
		}
	})
}
