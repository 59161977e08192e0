package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// Cards do not come back into service, so the simulation takes a new engine for
// each round. A round's seed fixes its machine, jobs and fault rates; the order
// of simultaneous goroutines is the runtime's.
const (
	simulatedRounds = 25
	jobsPerRound    = 400
)

// TestSimulation runs 10,000 jobs amid errors, hangs, corrupt results,
// cancellations, evictions and memory pressure. The rig checks every proof, the
// cards' contract, the budget, and that nothing is left. KILN_SIMULATION_ROUNDS
// makes it longer.
func TestSimulation(t *testing.T) {
	rounds := simulatedRounds
	if text := os.Getenv("KILN_SIMULATION_ROUNDS"); text != "" {
		var err error
		rounds, err = strconv.Atoi(text)
		require.NoError(t, err)
	}
	seen, ran := make(map[string]int64), 0
	for seed := range rounds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			s := &simulation{random: rand.New(rand.NewPCG(uint64(seed), 0)), seen: seen}
			runRig(t, s.machine(), s.run)
		})
	}
	t.Log(seen)
	if ran < simulatedRounds {
		return
	}
	assert.Greater(t, seen["proved"], int64(rounds*jobsPerRound/2))
	for _, what := range []string{
		"cancelled", "bad input", "bad key", "overloaded", "out of memory",
		"retries", "preemptions", "evictions", "stale completions", "retired cards", "hangs", "passes",
	} {
		assert.Positive(t, seen[what], what)
	}
}

type simulation struct {
	random *rand.Rand
	seen   map[string]int64

	mu    sync.Mutex
	hangs int64
}

func (s *simulation) chance(p float64) bool { return s.random.Float64() < p }

func (s *simulation) between(low, high time.Duration) time.Duration {
	return low + time.Duration(s.random.Int64N(int64(high-low)))
}

// The simulation counts in MiB where the other tests count in GiB.
func (s *simulation) machine() setup {
	machine := setup{Config: Config{
		MemoryBudget:     int64(3+s.random.IntN(80)) * mib,
		WorkersPerDevice: 1 + s.random.IntN(3),
		QueueDepth:       s.random.IntN(4),
		MaxJobs:          30 + s.random.IntN(40),
		KeyIdleTime:      s.between(time.Second, time.Minute),
		Watchdog:         10 * time.Second,
	}}
	for i := range 2 + s.random.IntN(3) {
		card := fake.Options{Memory: int64(11+s.random.IntN(100)) * mib}
		if i == 0 {
			card.Memory, card.Inject = 80*mib, s.faults(0.002, 0)
		} else {
			card.Inject = s.faults(0.03*s.random.Float64(), 0.002*s.random.Float64())
		}
		machine.cards = append(machine.cards, card)
	}
	if s.chance(0.3) {
		machine.UrgentDevices = []int{1}
	}
	return machine
}

func (s *simulation) faults(errorRate, hangRate float64) func(fake.Op) error {
	random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	return func(op fake.Op) error {
		s.mu.Lock()
		x, late := random.Float64(), random.IntN(2) == 0
		if x < hangRate {
			s.hangs++
		}
		s.mu.Unlock()
		switch {
		case x < hangRate && late:
			time.Sleep(time.Minute)
			return nil
		case x < hangRate:
			return errHang
		case (op == fake.Collect || op == fake.PassBatch) && 1-x < 3*errorRate:
			return fake.ErrCorrupt
		case x < hangRate+errorRate:
			return device.ErrFault
		}
		return nil
	}
}

func (s *simulation) models() []*model {
	scaled := func(m *model) *model {
		m.witnessBytes = max(m.witnessBytes/1024/8, 4*bytesize.KiB)
		m.costs.Workspace /= 1024
		m.costs.Points /= 1024
		m.costs.Host /= 1024
		m.costs.Load /= 10
		m.costs.Batches = min(m.costs.Batches, 3)
		m.synthesis /= 10
		return m
	}
	grouped := func(m *model, group int) *model {
		m.costs.Host, m.costs.Group, m.costs.PassBatches = s.random.Int64N(2)*gib, group*s.random.IntN(2), 4
		return m
	}
	wrong, huge := winningModel().named("wrong"), windowModel().named("huge")
	wrong.wrongKey.Store(true)
	huge.costs.Workspace = 500 * gib
	return []*model{
		scaled(winningModel()), scaled(windowModel()), scaled(grouped(sealModel(), 6)), scaled(grouped(sealModel().named("snap"), 3)),
		scaled(grouped(winningModel().named("custom"), 4)), scaled(grouped(wrong, 4)), scaled(huge),
	}
}

type simulatedJob struct {
	*call
	model               *model
	badInput, cancelled bool
}

func (s *simulation) run(t *testing.T, r *rig) {
	models := s.models()
	var jobs []simulatedJob
	for range jobsPerRound {
		jobs = append(jobs, s.submit(r, models))
		if !s.chance(0.7) {
			time.Sleep(s.between(0, 2500*ms))
		}
		if s.chance(0.02) {
			s.meddle(r, models[s.random.IntN(len(models))])
		}
	}
	refused := make(map[string]bool)
	for _, job := range jobs {
		outcome := s.judge(r, job)
		require.NotEmpty(t, outcome, "job %s: %v", job.ID, job.err)
		s.seen[outcome]++
		refused[job.ID] = errors.Is(job.err, ErrOverloaded) || errors.Is(job.err, ErrNoDevice)
	}
	s.checkEndedOnce(t, r, refused)
}

func (s *simulation) submit(r *rig, models []*model) simulatedJob {
	kind := []int{0, 0, 0, 1, 2, 2, 2, 2, 3, 4}[s.random.IntN(10)]
	if s.chance(0.01) {
		kind = 5 + s.random.IntN(2)
	}
	priority := []Priority{PriorityCritical, PriorityHigh, PriorityNormal}[min(kind, 2)]
	if s.chance(0.1) {
		priority = PriorityLow + Priority(s.random.IntN(4))
	}
	job := simulatedJob{model: models[kind], badInput: s.chance(0.02), cancelled: s.chance(0.1)}
	spec := r.job(job.model, priority, 1+s.random.IntN(1+min(kind, 3)))
	if job.badInput {
		spec.Partitions[s.random.IntN(len(spec.Partitions))].Inputs[1].SetOne()
	}
	var timeout time.Duration // long enough only to reorder the jobs
	if s.chance(0.5) {
		timeout = s.between(24*time.Hour, 48*time.Hour)
	}
	job.call = r.startWithin(timeout, spec)
	if job.cancelled {
		time.AfterFunc(s.between(0, time.Second), job.cancel)
	}
	return job
}

// meddle preloads or evicts a key while jobs run.
func (s *simulation) meddle(r *rig, m *model) {
	key, preload := r.key(m), s.chance(0.5)
	r.calls.Go(func() {
		if preload {
			_, _ = r.Preload(context.Background(), key) // it may not fit; what matters is that it returns
			return
		}
		_, _, err := r.Evict(context.Background(), key.Name)
		assert.NoError(r.t, err)
	})
}

// judge names a job's outcome, or returns nothing if the job gave no cause for it.
func (s *simulation) judge(r *rig, job simulatedJob) string {
	err := job.wait()
	// Card 0 has room for any key but the huge one, and never hangs.
	crippled := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.hangs > 0 || r.Status().Devices[0].Fault != nil
	}
	switch {
	case err == nil && !job.badInput && !job.model.wrongKey.Load():
		return "proved"
	case errors.Is(err, context.Canceled) && job.cancelled:
		return "cancelled"
	case errors.Is(err, ErrBadInput) && job.badInput:
		return "bad input"
	case errors.Is(err, ErrBadKey) && job.model.wrongKey.Load():
		return "bad key"
	case errors.Is(err, ErrOverloaded):
		return "overloaded"
	case errors.Is(err, ErrOutOfMemory) && job.model.name == "huge":
		return "out of memory"
	case errors.Is(err, ErrOutOfMemory) && crippled():
		return "out of memory after a fault"
	case errors.Is(err, ErrDeviceFault):
		return "device fault"
	}
	return ""
}

func (s *simulation) checkEndedOnce(t *testing.T, r *rig, refused map[string]bool) {
	r.calls.Wait()
	time.Sleep(10 * time.Minute)
	starts, ends := make(map[string]int), make(map[string]int)
	for _, event := range r.events(JobStart) {
		starts[event.Job]++
	}
	for _, event := range r.events(JobEnd) {
		ends[event.Job]++
	}
	for id, mayBeRefused := range refused {
		require.True(t, starts[id] == ends[id] && (ends[id] == 1 || ends[id] == 0 && mayBeRefused), id)
	}
	status := r.Status()
	counters := status.Counters
	assert.EqualValues(t, len(ends), counters.JobsProved+counters.JobsFailed+counters.JobsCancelled)
	assert.Empty(t, status.Jobs)
	assert.Equal(t, newOccupancy().Now, status.Occupancy.Now)
	assert.False(t, slices.ContainsFunc(status.Keys, func(key KeyStatus) bool { return key.Jobs > 0 }))

	for _, card := range r.fakes {
		s.seen["passes"] += int64(card.Stats().Passes)
	}
	s.seen["retries"] += counters.Retries
	s.seen["preemptions"] += counters.Preemptions
	s.seen["evictions"] += counters.KeyEvictions
	s.seen["stale completions"] += counters.StaleCompletions
	s.seen["retired cards"] += int64(len(r.events(DeviceRetired)))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen["hangs"] += s.hangs
}
