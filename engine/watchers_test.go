package engine

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/sys/relay"
)

func TestABlockedLoggerOrObserverDelaysNoProof(t *testing.T) {
	// A WinningPoSt a second, for twice the watchdog's time, beside sealing. Each is
	// overdue, and so draws a warning.
	work := func(t *testing.T, r *rig) (took time.Duration) {
		winning := winningModel()
		r.preload(winning)
		sealing := r.startWithin(0, r.job(sealModel(), PriorityNormal, 10))
		for range 120 {
			job := r.job(winning, PriorityCritical, 1)
			job.Due = time.Now()
			result, err := r.Prove(t.Context(), job)
			require.NoError(t, err)
			took = max(took, result.Timings.Total)
			time.Sleep(time.Second)
		}
		r.succeed(sealing)
		return took
	}
	var usual time.Duration
	runRig(t, setup{}, func(t *testing.T, r *rig) { usual = work(t, r) })

	for _, blocked := range []string{"logger", "observer"} {
		t.Run(blocked, func(t *testing.T) {
			var cfg Config
			var resume atomic.Value // a channel, made in the test's bubble so that its clock runs
			stall := stalled(func() {
				wait := make(chan struct{})
				resume.Store(wait)
				<-wait
			})
			if blocked == "logger" {
				cfg.Logger = slog.New(slog.NewTextHandler(&stall, nil))
			} else {
				cfg.OnEvent = func(Event) { _, _ = stall.Write(nil) }
			}
			runRig(t, setup{Config: cfg}, func(t *testing.T, r *rig) {
				assert.Equal(t, usual, work(t, r))
				assert.NoError(t, r.Status().Devices[0].Fault)
				for range maxEvents {
					r.cfg.Logger.Info("more")
					if blocked == "observer" {
						r.emit(Event{})
					}
				}
				counters := r.Status().Counters
				assert.Positive(t, map[string]int64{"logger": counters.DroppedLogRecords, "observer": counters.DroppedEvents}[blocked])

				start := time.Now()
				assert.NoError(t, r.Close())
				assert.LessOrEqual(t, time.Since(start), relay.Patience)
				close(resume.Load().(chan struct{}))
				assert.NoError(t, r.Flush(t.Context()))
			})
		})
	}
}

// A stalled writer runs its function in its first write.
type stalled func()

func (s *stalled) Write(p []byte) (int, error) {
	if wait := *s; wait != nil {
		*s = nil
		wait()
	}
	return len(p), nil
}
