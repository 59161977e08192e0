package engine

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/testhook"
)

// A mortal is a card that answers every call with an error once it has one.
type mortal struct{ atomic.Pointer[error] }

func (m *mortal) card() fake.Options {
	return fake.Options{Inject: func(op fake.Op) error {
		if err := m.Load(); err != nil && op != fake.CloseKey {
			return *err
		}
		return nil
	}}
}

func (m *mortal) die(err error) { m.Store(&err) }

var errSticky = fmt.Errorf("%w: CUDA error 700; %w", device.ErrFault, device.ErrLost)

func TestTheEngineStartsOnTheCardsThatAreLeft(t *testing.T) {
	for survivor := range 2 {
		cards := make([]backend.Device, 2)
		cards[survivor] = fake.New(fake.Options{Ordinal: survivor})
		cards[1-survivor] = &devices.Failed{Card: device.Info{GPU: true, Ordinal: 1 - survivor}, Err: errors.New("it is gone")}
		e, err := New(testhook.With(t.Context(), &testhook.Hooks{Devices: cards}), Config{Devices: []int{0, 1}, UrgentDevices: []int{1}})
		require.NoError(t, err)
		status := e.Status().Devices
		require.NoError(t, status[survivor].Fault)
		assert.False(t, status[survivor].SetAside, "it takes every job")
		require.ErrorContains(t, status[1-survivor].Fault, "it is gone")
		require.NoError(t, e.Close())
	}
	// CUDA numbers the cards afresh, so the one that is set aside may be the only one.
	runRig(t, setup{Config: Config{UrgentDevices: []int{0}}}, func(_ *testing.T, r *rig) { r.prove(sealModel(), PriorityNormal, 1) })
}

func TestPinningOutlivesACardThatDiesWhileIdle(t *testing.T) {
	for _, pinnedBefore := range []bool{false, true} {
		var first mortal
		log, logger := newLog()
		runRig(t, setup{Config: Config{Logger: logger}, cards: []fake.Options{first.card(), {}}}, func(t *testing.T, r *rig) {
			window := windowModel()
			if r.preload(window); pinnedBefore {
				r.prove(window, PriorityHigh, 1)
			}
			first.die(device.ErrFault)
			for range 4 {
				r.prove(window, PriorityHigh, 1)
				synctest.Wait()
				memory := r.Status().Memory
				assert.Equal(t, memory.Buffers, memory.Pinned)
			}
			require.Error(t, r.Status().Devices[0].Fault)
			time.Sleep(time.Hour)
			assert.Zero(t, r.fakes[0].Stats().PinnedBuffers+r.fakes[1].Stats().PinnedBuffers)
		})
		assert.Zero(t, log.count("cannot pin"))
	}
}

func TestABufferIsNotUnpinnedThroughACardThatHangs(t *testing.T) {
	var first mortal
	runRig(t, setup{cards: []fake.Options{first.card(), {}}}, func(t *testing.T, r *rig) {
		r.preload(windowModel(), winningModel())
		r.prove(windowModel(), PriorityHigh, 1)
		first.die(errHang)
		r.prove(winningModel(), PriorityCritical, 1)
		time.Sleep(time.Hour)
		assert.Less(t, r.Status().Memory.Buffers, int64(gib))
	})
}

func TestAnErrorThatEndsCUDAEndsServiceAtOnceAndBlamesNoJob(t *testing.T) {
	for _, endsForAll := range []bool{true, false} {
		var first, idle mortal
		runRig(t, setup{cards: []fake.Options{first.card(), idle.card()}, Config: Config{UrgentDevices: []int{1}}}, func(t *testing.T, r *rig) {
			calls := r.startMany(3, sealModel(), PriorityNormal, 10)
			time.Sleep(20 * time.Second)
			if first.die(errSticky); endsForAll {
				idle.die(errSticky)
			}
			time.Sleep(100 * ms)
			status := r.Status()
			ended, ok := errors.AsType[*CUDAEndedError](status.Devices[0].Fault)
			require.True(t, ok)
			assert.Zero(t, ended.Device)
			if !endsForAll {
				r.succeed(calls...)
				assert.NoError(t, r.Status().Devices[1].Fault)
				return
			}
			assert.Empty(t, status.Jobs)
			<-r.OutOfService()
			require.ErrorIs(t, status.Devices[1].Fault, ended)
			for _, c := range calls {
				require.ErrorIs(t, c.wait(), ErrNoDevice)
				require.ErrorIs(t, c.err, ended)
			}
		})
	}
}

func TestAJobThatOnlyALostCardCouldHoldNamesThatCard(t *testing.T) {
	var large mortal
	runRig(t, setup{cards: []fake.Options{large.card(), {Memory: 8 * gib}}}, func(t *testing.T, r *rig) {
		r.preload(sealModel())
		large.die(errSticky)
		err := r.start(r.job(sealModel(), PriorityNormal, 1)).wait()
		require.ErrorIs(t, err, ErrDeviceFault)
		require.ErrorContains(t, err, "card 0 (fake) is out of service")
	})
}

func TestASlowLoadBlamesNoCardAndHoldsUpNoUrgentKey(t *testing.T) {
	runRig(t, setup{}, func(t *testing.T, r *rig) {
		seal, window := sealModel(), windowModel()
		seal.costs.Load = time.Hour
		c := r.start(r.job(seal, PriorityNormal, 1))
		time.Sleep(time.Minute)
		assert.Equal(t, window.costs.Load, r.prove(window, PriorityHigh, 1).KeyLoad)
		r.succeed(c)
		assert.Zero(t, r.Status().Devices[0].Failures)

		// A load is not stopped for a job that needs it too.
		snap := sealModel().named("snap")
		ordinary := r.start(r.job(snap, PriorityNormal, 1))
		time.Sleep(5 * time.Second)
		assert.Equal(t, snap.costs.Load-5*time.Second, r.prove(snap, PriorityHigh, 1).KeyLoad)
		r.succeed(ordinary)
	})
}

func TestAnUrgentKeyDoesNotWaitForSlowPartitionsOfTheKeyThatItEvicts(t *testing.T) {
	runRig(t, oneLargeKey, func(t *testing.T, r *rig) {
		seal, window := sealModel(), windowModel()
		seal.costs.Batches = 10_000
		c := r.start(r.job(seal, PriorityNormal, 2))
		time.Sleep(time.Minute)
		assert.Less(t, r.prove(window, PriorityHigh, 1).KeyLoad, window.costs.Load+time.Second)
		r.succeed(c)
	})
}

func TestAJobThatIsConfinedToACardCannotDiscreditAKey(t *testing.T) {
	runRig(t, setup{cards: make([]fake.Options, 2)}, func(t *testing.T, r *rig) {
		seal := sealModel()
		r.preload(seal)
		seal.wrongKey.Store(true)
		job := r.job(seal, PriorityNormal, 1)
		job.Device = new(1)
		require.ErrorIs(t, r.start(job).wait(), ErrDeviceFault)
		assert.Equal(t, []string{"seal"}, r.loadedKeys())
	})
}
