package gpu

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/synth"
)

// A promptCard tells the planner of no launch costs, so that copies pay for a small key too.
type promptCard struct{ device.Card }

func (c promptCard) Properties() device.Properties {
	properties := c.Card.Properties()
	properties.Multiprocessors = 0
	return properties
}

// openCopying opens a card with a limit of so many bytes, on which keys make copies from their
// second run.
func openCopying(t *testing.T, limit int) *cudaDevice {
	t.Helper()
	if !devicetest.Card(t).Properties().Tuning.AffineSums {
		t.Skip("the card has no affine sums")
	}
	d := openTest(t, limit)
	d.card, d.tuning.runsBeforeCopying, d.tuning.copyStepsInRun = promptCard{d.card}, 1, 2
	return d
}

// copiesLeft returns the steps that a key's copies still need, or -1 if it has none.
func copiesLeft(k backend.Key) int {
	ws := k.(*key).workspace
	ws.inUse.Lock()
	defer ws.inUse.Unlock()
	if set := k.(*key).copies.set; set != nil {
		return set.steps - set.done
	}
	return -1
}

// requireCopiesInUse checks that a run gives the right sums, and others once the copies are gone.
func requireCopiesInUse(t *testing.T, f *fixture, k backend.Key) {
	t.Helper()
	f.check(t, k)
	set := k.(*key).copies.set
	set.idleStream.Fill(set.points, 0, set.plan.CopyBytes())
	require.NoError(t, set.idleStream.Sync())
	got := finish(t, stageWith(t, k, f.samples[0].Witness, skipB1), backend.ComputeOptions{})
	require.NotEqual(t, f.want[0][hQuery], got[hQuery])
}

func TestABusyKeyMakesItsCopiesInShares(t *testing.T) {
	f, d := newFixture(t, 3, 1), openCopying(t, 0)
	k := loadKey(t, d, f.request())
	makesCopies := func() bool {
		r := stageWith(t, k, f.samples[0].Witness, skipB1)
		defer r.Release()
		requireSums(t, f.want[0], compute(t, r, backend.ComputeOptions{}))
		return slices.ContainsFunc(r.Spans(), func(s device.Span) bool { return s.Name == "h-copy" })
	}
	require.False(t, makesCopies(), "the first run does not wait")
	require.Equal(t, -1, copiesLeft(k))
	for runs := 0; copiesLeft(k) != 0; runs++ {
		require.Less(t, runs, device.MostCopies)
		require.True(t, makesCopies())
	}
	requireCopiesInUse(t, f, k)
}

func TestAnIdleCardMakesCopies(t *testing.T) {
	f, d := newFixture(t, 3, 1), openCopying(t, 0)
	d.tuning.copyStepsInRun, d.tuning.idleBeforeCopying = 0, time.Millisecond
	k := loadKey(t, d, f.request())
	require.Eventually(t, func() bool { return !k.Placement().Settling }, time.Minute, time.Millisecond)
	require.Zero(t, copiesLeft(k))
	requireCopiesInUse(t, f, k)
}

// Another run takes the workspace after more and more steps, so before, during and after H's MSM.
func TestLIsSummedOnceIfItJoinsTheCopies(t *testing.T) {
	d := openCopying(t, 0)
	sample := testcircuit.Build(t, func(b *synth.Builder) {
		random := rand.New(rand.NewPCG(1, 1))
		b.Inputize(b.Mul(b.Num(testcircuit.Scalar(random)), b.Num(testcircuit.Scalar(random))))
		for range 140 {
			b.Bit(random.IntN(2) == 1)
		}
	})
	plain := newMemoryKey(t, sample.System)
	want, k := prove(t, loadKey(t, cpu.Open(), plain.request()), sample.Witness), loadKey(t, d, derivedRequest(plain)).(*key)
	k.copyWhileIdle()
	require.Zero(t, copiesLeft(k))
	intruder := loadKey(t, d, plain.request())

	for steps, preempted := 1, true; preempted; steps += 1 + steps/3 {
		r, polls := stage(t, k, sample.Witness), 0
		err := r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { polls++; return polls > steps }})
		if preempted = errors.Is(err, backend.ErrPreempted); preempted {
			requireSums(t, want, prove(t, intruder, sample.Witness))
			err = r.Compute(t.Context(), backend.ComputeOptions{})
		}
		require.NoError(t, err)
		got, err := r.Collect()
		require.NoError(t, err)
		requireSameProof(t, want, got)
		require.False(t, slices.ContainsFunc(r.Spans(), func(s device.Span) bool { return s.Name == "l-add" }))
		r.Release()
	}
}

func TestCopiesGiveWayToAnotherKey(t *testing.T) {
	first, second := newFixture(t, 3, 1), newFixture(t, 3, 1)
	roomy := openCopying(t, 0)
	k := loadKey(t, roomy, first.request()).(*key)
	k.copyWhileIdle()
	limit, _ := roomy.Memory()

	d := openCopying(t, int(limit))
	k = loadKey(t, d, first.request()).(*key)
	k.copyWhileIdle()
	require.Zero(t, copiesLeft(k))
	other := loadKey(t, d, second.request())
	require.Equal(t, -1, copiesLeft(k))
	require.Zero(t, second.check(t, other).moved, "it was loaded into their memory")
	require.Zero(t, first.check(t, k).moved, "only the copies were taken")
}
