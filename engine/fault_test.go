package engine

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
)

type logText struct{ bytes.Buffer }

func newLog() (*logText, *slog.Logger) {
	log := new(logText)
	return log, slog.New(slog.NewTextHandler(log, nil))
}

func (l *logText) count(message string) int { return strings.Count(l.String(), message) }

func wrap(message string, err error) error { return fmt.Errorf("%s: %w", message, err) }

func TestFailedPartitionAloneIsRedoneOnAnotherCard(t *testing.T) {
	for op, err := range map[fake.Op]error{fake.Upload: device.ErrFault, fake.Batch: device.ErrFault, fake.Collect: fake.ErrCorrupt} {
		runRig(t, setup{cards: []fake.Options{failing(op, err, onCall(1)), {}}}, func(t *testing.T, r *rig) {
			r.preload(sealModel())
			r.prove(sealModel(), PriorityNormal, 6)
			cards := make(map[int][]int)
			for _, event := range r.events(Pickup) {
				cards[event.Partition] = append(cards[event.Partition], event.Device)
			}
			for _, visited := range cards {
				if len(visited) > 1 {
					assert.Equal(t, []int{0, 1}, visited)
				}
			}
			assert.Len(t, r.events(Pickup), 7)
			assert.Len(t, r.events(SynthStart), 6)
			devices := r.Status().Devices
			assert.Equal(t, [2]int64{1, 0}, [2]int64{devices[0].Failures, devices[1].Failures})
			assert.NoError(t, devices[0].Fault)
		})
	}
}

func TestRetryLoadsTheKeyOnAnotherCard(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{failing(fake.Collect, fake.ErrCorrupt, always), {}}}, func(t *testing.T, r *rig) {
		r.prove(windowModel(), PriorityHigh, 1)
		assert.Equal(t, [2]int{1, 1}, [2]int{r.fakes[0].Stats().Runs, r.fakes[1].Stats().Runs})
	})
}

func TestOnlyCardIsTriedAgainAndForgivenRareFailures(t *testing.T) {
	card := failing(fake.Collect, fake.ErrCorrupt, func(call int) bool { return call%10 == 0 })
	runRig(t, setup{cards: []fake.Options{card}}, func(t *testing.T, r *rig) {
		r.prove(winningModel(), PriorityNormal, 100)
		assert.EqualValues(t, 11, r.Status().Devices[0].Failures)
	})
}

// brokenCards returns cards that fail for good in each of the ways that one can.
func brokenCards() map[string]fake.Options {
	fromThird := func(call int) bool { return call >= 3 }
	return map[string]fake.Options{
		"wrong results":  failing(fake.Collect, fake.ErrCorrupt, fromThird),
		"lost context":   failing(fake.Batch, device.ErrFault, fromThird),
		"failing loads":  failing(fake.Load, device.ErrFault, always),
		"hang in plan":   failing(fake.Plan, errHang, always),
		"hang in load":   failing(fake.Load, errHang, always),
		"hang in pin":    failing(fake.Pin, errHang, onCall(1)),
		"hang in upload": failing(fake.Upload, errHang, onCall(3)),
		"hang in kernel": failing(fake.Batch, errHang, onCall(30)),
		"hang in result": failing(fake.Collect, errHang, onCall(3)),
		"hang in free":   failing(fake.Release, errHang, onCall(3)),
	}
}

func TestBrokenCardIsRetiredAndItsWorkMoves(t *testing.T) {
	for name, card := range brokenCards() {
		t.Run(name, func(t *testing.T) {
			runRig(t, setup{cards: []fake.Options{card, {}}}, func(t *testing.T, r *rig) {
				r.succeed(r.startMany(4, sealModel(), PriorityNormal, 10)...)
				devices := r.Status().Devices
				require.Error(t, devices[0].Fault)
				require.NoError(t, devices[1].Fault)
				assert.Len(t, r.events(DeviceRetired), 1)
				select {
				case <-r.OutOfService():
					t.Error("the engine has a card left")
				default:
				}
			})
		})
	}
}

func TestLosingTheLastCardIsATypedError(t *testing.T) {
	for name, card := range brokenCards() {
		t.Run(name, func(t *testing.T) {
			runRig(t, setup{cards: []fake.Options{card}}, func(t *testing.T, r *rig) {
				for _, c := range r.startMany(2, sealModel(), PriorityNormal, 126) {
					require.ErrorIs(t, c.wait(), ErrNoDevice)
					require.ErrorIs(t, c.err, ErrDeviceFault)
					require.ErrorContains(t, c.err, "card 0")
				}
				<-r.OutOfService()
				assert.ErrorIs(t, r.start(r.job(winningModel(), PriorityCritical, 1)).wait(), ErrNoDevice)
			})
		})
	}
}

func TestLateCompletionIsCountedAndDropped(t *testing.T) {
	slow := fake.Options{Inject: func(op fake.Op) error {
		if op == fake.Collect {
			time.Sleep(90 * time.Second)
		}
		return nil
	}}
	runRig(t, setup{cards: []fake.Options{slow, {}}}, func(t *testing.T, r *rig) {
		r.preload(sealModel())
		r.prove(sealModel(), PriorityNormal, 1)
		// These would take the buffer that the slow card still reads, were it free.
		r.prove(sealModel(), PriorityNormal, 10)
		assert.Zero(t, r.Status().Counters.StaleCompletions)
		time.Sleep(time.Minute)
		counters := r.Status().Counters
		assert.Equal(t, [2]int64{1, 11}, [2]int64{counters.StaleCompletions, counters.Partitions})
		assert.Zero(t, r.fakes[0].Stats().Keys)
	})
}

func TestLongWaitsAreNotHangs(t *testing.T) {
	s := setup{Config: Config{Watchdog: 5 * time.Second}}
	runRig(t, s, func(t *testing.T, r *rig) {
		seal, window := sealModel(), windowModel()
		window.costs.Batches = 1200
		r.preload(seal, window)
		r.succeed(r.start(r.job(seal, PriorityNormal, 10)), r.start(r.job(window, PriorityHigh, 2)))
		assert.Zero(t, r.Status().Devices[0].Failures)
	})
}

func TestCloseNamesACardThatHangs(t *testing.T) {
	runRig(t, setup{cards: []fake.Options{failing(fake.Batch, errHang, always)}}, func(t *testing.T, r *rig) {
		r.start(r.job(winningModel(), PriorityNormal, 1))
		time.Sleep(time.Second)
		err := r.Close()
		require.ErrorIs(t, err, ErrDeviceFault)
		assert.ErrorContains(t, err, "card 0")
	})
}

func TestMemoryHeldByAHungCardIsAnErrorNotAWait(t *testing.T) {
	s := setup{Config: Config{MemoryBudget: 6 * gib}, cards: []fake.Options{failing(fake.Batch, errHang, always), {}}}
	runRig(t, s, func(t *testing.T, r *rig) {
		r.preload(windowModel())
		assert.ErrorIs(t, r.start(r.job(windowModel(), PriorityHigh, 2)).wait(), ErrOutOfMemory)
	})
}

func TestBadInputAndBadKeysAreNotBlamedOnCards(t *testing.T) {
	for cards := 1; cards <= 2; cards++ {
		runRig(t, setup{cards: make([]fake.Options, cards)}, func(t *testing.T, r *rig) {
			wrong := winningModel().named("wrong")
			wrong.wrongKey.Store(true)
			for range 5 {
				job := r.job(winningModel(), PriorityNormal, 10)
				job.Partitions[3].Inputs[1].SetOne()
				err := r.start(job).wait()
				require.ErrorIs(t, err, ErrBadInput)
				require.ErrorContains(t, err, "partition 3")
				for _, c := range r.startMany(3, wrong, PriorityNormal, 10) {
					require.ErrorIs(t, c.wait(), ErrBadKey)
				}
			}
			for _, dev := range r.Status().Devices {
				assert.Zero(t, dev.Failures)
			}
			assert.Equal(t, []string{"winning"}, r.loadedKeys())
		})
	}
}

func TestDamagedCopyOfAKeyIsLoadedAgain(t *testing.T) {
	var m *model
	mend := fake.Options{Inject: func(op fake.Op) error {
		if op == fake.Load {
			m.wrongKey.Store(false)
		}
		return nil
	}}
	runRig(t, setup{cards: []fake.Options{mend}}, func(t *testing.T, r *rig) {
		m = sealModel()
		r.prove(m, PriorityNormal, 1)
		m.wrongKey.Store(true)
		r.prove(m, PriorityNormal, 10)
		assert.Equal(t, 2, r.fakes[0].Stats().Loads)
		assert.EqualValues(t, 1, r.Status().Devices[0].Failures)
	})
}

func TestShortageOnTheHostBlamesNeitherKeyNorCard(t *testing.T) {
	for op, cause := range map[fake.Op]error{
		fake.Plan:  syscall.EMFILE,
		fake.Load:  fmt.Errorf("%w: %w", device.ErrFault, syscall.ENOMEM),
		fake.Batch: fmt.Errorf("%w: %w", ErrBadKey, syscall.ENFILE),
	} {
		runRig(t, setup{cards: []fake.Options{failing(op, cause, onCall(1))}}, func(t *testing.T, r *rig) {
			err := r.start(r.job(sealModel(), PriorityNormal, 1)).wait()
			require.ErrorIs(t, err, ErrHostShortage)
			require.ErrorIs(t, err, ErrOutOfMemory)
			require.NotErrorIs(t, err, ErrBadKey)
			require.NotErrorIs(t, err, ErrDeviceFault)
			r.prove(sealModel(), PriorityNormal, 1)
			assert.Zero(t, r.Status().Devices[0].Failures)
		})
	}
}
