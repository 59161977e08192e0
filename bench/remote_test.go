package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// A server is a daemon that serves one request of each kind at a time: a WinningPoSt
// in 100 ms and any other in 10 s.
type server struct {
	fail func(id string) error

	mu        sync.Mutex
	free      map[fil.Kind]time.Time
	inputs    map[string]bool
	preloaded []string
	now, most int // requests held
}

func newServer() *server {
	return &server{free: map[fil.Kind]time.Time{}, inputs: map[string]bool{}, fail: func(string) error { return nil }}
}

func (s *server) String() string { return "a test server" }

func (s *server) options() Options { return Options{Daemon: s} }

func (s *server) Preload(_ context.Context, circuitID string) error {
	time.Sleep(time.Minute)
	s.preloaded = append(s.preloaded, circuitID)
	return nil
}

func (s *server) Prove(ctx context.Context, id string, req task.Request) ([]byte, engine.Timings, error) {
	if err := s.fail(id); err != nil {
		return nil, engine.Timings{}, err
	}
	takes := 10 * time.Second
	if req.Kind == fil.WinningPoSt {
		takes = 100 * time.Millisecond
	}
	s.mu.Lock()
	done := time.Now().Add(max(0, time.Until(s.free[req.Kind])) + takes)
	s.free[req.Kind], s.inputs[string(req.File())] = done, true
	s.now++
	s.most = max(s.most, s.now)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.now--
	}()
	select {
	case <-time.After(time.Until(done)):
		return make([]byte, 192), engine.Timings{Compute: takes}, nil
	case <-ctx.Done():
		return nil, engine.Timings{}, ctx.Err()
	}
}

var (
	window  = Workload{Spec: simulate.Spec{Proof: fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}.Usual(), MinerID: 1000}}
	winning = Workload{Spec: simulate.Spec{Proof: fil.Circuit{Kind: fil.WinningPoSt, Size: fil.Size2KiB}.Usual(), MinerID: 1000}}
)

// text also checks that the report has a JSON form, which NaN would prevent.
func text(t *testing.T, r Report) string {
	t.Helper()
	encoded, err := json.Marshal(r)
	require.NoError(t, err)
	require.Contains(t, string(encoded), `{"version":1,"workload":"`)
	var out strings.Builder
	require.NoError(t, r.WriteText(&out))
	require.NotRegexp(t, `NaN|Inf|%!`, out.String())
	return out.String()
}

func TestBatchTimesDistinctProofsAndNotTheSetup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := newServer()
		report, err := Batch(t.Context(), target.options(), window, 5, 3)
		require.NoError(t, err)
		assert.Len(t, target.inputs, 5)
		assert.Equal(t, 3, target.most)

		r := report.(*batchReport)
		assert.InDelta(t, 10, r.Sustained, 1e-9)
		assert.Equal(t, distribution{Count: 5, Min: 10, Mean: 24, P50: 30, P90: 30, P99: 30, Max: 30}, r.Latency)
		assert.Contains(t, text(t, r), "5 proofs in 50.0 s, not verified here")
	})
}

func TestBatchRepeatsAGivenInput(t *testing.T) {
	c, target := conformance.CaseNamed(t, "window-post-2KiB-v1_1-3"), newServer()
	input := &task.Request{Payloads: c.Payloads(t), Randomness: c.Randomness[:]}
	synctest.Test(t, func(t *testing.T) {
		report, err := Batch(t.Context(), target.options(), Workload{Input: input}, 2, 1)
		require.NoError(t, err)
		assert.Len(t, target.inputs, 1)
		assert.Equal(t, []string{"wpost-2k"}, target.preloaded)
		assert.Equal(t, 3, report.(*batchReport).Input.Sectors)

		input.Kind = fil.WinningPoSt
		_, err = Batch(t.Context(), target.options(), Workload{Input: input}, 2, 1)
		assert.ErrorIs(t, err, engine.ErrBadInput)
	})
}

func TestABatchCutShortReportsWhatItFinished(t *testing.T) {
	for limit, want := range map[time.Duration]string{65 * time.Second: "0 proofs", 85 * time.Second: "2 proofs"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			var progress strings.Builder
			report, err := Batch(ctx, Options{Daemon: newServer(), Progress: &progress}, window, 5, 1)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Contains(t, text(t, report), "INCOMPLETE")
			assert.Contains(t, text(t, report), want)
			assert.Equal(t, len(report.(*batchReport).Proofs), strings.Count(progress.String(), " done at "))
		})
	}
}

func TestStressSaturatesWhileOthersArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := newServer()
		report, err := Stress(t.Context(), target.options(), Mix{
			Streams:  []Stream{{Workload: window, Concurrency: 2}, {Workload: winning, Period: 5 * time.Second}},
			Duration: 45 * time.Second, Distinct: 3,
		})
		require.NoError(t, err)
		assert.Equal(t, []string{"winning-2k", "wpost-2k"}, target.preloaded)
		assert.Len(t, target.inputs, 6)

		r := report.(*stressReport)
		background, urgent := r.Streams[0], r.Streams[1]
		assert.Equal(t, 4, background.Latency.Count)
		assert.EqualValues(t, 2, background.Cancelled)
		assert.Equal(t, 9, urgent.Latency.Count)
		assert.InDelta(t, 0.1, urgent.Latency.P50, 1e-9)
		assert.Equal(t, 13, r.Quarters[0].Proofs+r.Quarters[1].Proofs+r.Quarters[2].Proofs+r.Quarters[3].Proofs)
		assert.Regexp(t, `winning-2k +9 +100 ms`, text(t, r))
	})
}

func TestArrivalsDoNotWaitForASlowTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report, err := Stress(t.Context(), newServer().options(),
			Mix{Streams: []Stream{{Workload: window, Period: time.Second}}, Count: 10, Distinct: 1})
		require.NoError(t, err)
		latency := report.(*stressReport).Streams[0].Latency
		assert.Equal(t, 10, latency.Count)
		assert.InDelta(t, 91, latency.Max, 1, "the tenth arrives in the tenth second and ends 100 s after the first arrived")
	})
}

func TestStressCountsRefusalsAndFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, broken := newServer(), errors.New("broken")
		target.fail = func(id string) error {
			return map[string]error{"window-post-2": fmt.Errorf("busy: %w", engine.ErrOverloaded), "window-post-4": broken}[id]
		}
		report, err := Stress(t.Context(), target.options(),
			Mix{Streams: []Stream{{Workload: window, Concurrency: 3}}, Count: 7, Distinct: 1, Duration: time.Hour})
		require.ErrorIs(t, err, broken)
		s := report.(*stressReport).Streams[0]
		assert.Equal(t, []int64{7, 5, 1, 1, 0}, []int64{s.Sent, int64(s.Latency.Count), s.Refused, s.Failed, s.Cancelled})
	})
}
