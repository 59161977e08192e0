package gpu_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// TestSimulation runs the engine over unlike cards, some with keys in parts, of which all but one may die at
// any call, and a disk that is slow, stalls and fails. Every job must end with its proof, and no card that works
// may be blamed. A seed fixes the machine, the jobs and the faults; the order of simultaneous goroutines
// is the runtime's. KILN_SIMULATION_ROUNDS makes it longer.
func TestSimulation(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("KILN_SIMULATION_ROUNDS"), "8"))
	require.NoError(t, err)
	k, seen, ran := newKinds(t, 80), map[string]int64{}, 0
	for seed := range rounds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			synctest.Test(t, func(t *testing.T) {
				s := &simulation{machine: machine{t: t, kinds: k}, random: rand.New(rand.NewPCG(uint64(seed), 1)), seed: seed, seen: seen}
				s.build()
				s.run(engine.Config{WorkersPerDevice: 1 + s.random.IntN(3)}, s.work)
			})
		})
	}
	t.Log(seen)
	for _, what := range []string{"retired cards", "hangs", "retries", "preemptions", "failed reads", "stalls", "touches", "evictions", "partitions in parts", "regroups"} {
		assert.True(t, ran < 8 || seen[what] > 0, what)
	}
}

type simulation struct {
	machine
	random *rand.Rand
	seed   int
	seen   map[string]int64
	// fates has one for each card, and doomed the call at which it dies, or zero.
	fates  []*fate
	doomed []int64
	hangs  atomic.Int64
}

func (s *simulation) upTo(longest time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(longest)))
}

func isInParts(seed, card int) bool { return (seed+card)%3 == 0 }

func (s *simulation) build() {
	s.disk = newDisk(func(string) bool { return true })
	s.disk.pace(100_000, s.upTo(4*watchdog))
	hang := func(duration time.Duration) func() error {
		end := time.Now().Add(duration)
		return func() error {
			s.hangs.Store(1)
			time.Sleep(time.Until(end))
			return nil
		}
	}
	deaths := []func() error{func() error { return errDead }, hang(12 * time.Hour), func() error { return errSticky }, hang(10 * watchdog)}
	count, host := 2+s.random.IntN(2), gpu.NewHost(int64(s.random.IntN(2))*40_000)
	survivor := s.random.IntN(count)
	for i := range count {
		// A card streams all of a key, part of it or none. One that may die may also be too small for any.
		card, limit := devicetest.Twin(s.t, i), s.seal.least+[]int{50_000, 100_000, 1 << 20}[s.random.IntN(3)]
		f, doom := &fate{fail: deaths[(s.seed+i)%len(deaths)]}, int64(0)
		if i != survivor {
			doom = 1 + s.random.Int64N(32<<s.random.IntN(7))
			if s.random.IntN(6) == 0 {
				limit = -gpu.SmallKeyReserve / 2
			}
		}
		latency := s.upTo(5 * time.Millisecond)
		card.Monitor().Inject = func(doing string) error {
			if doing == "wait for the card" {
				time.Sleep(latency)
			}
			return f.inject(doing)
		}
		s.cards, s.fates, s.doomed = append(s.cards, gpu.OpenShrunk(s.t, card, limit, host)), append(s.fates, f), append(s.doomed, doom)
		if isInParts(s.seed, i) {
			gpu.PutInParts(s.cards[i], 128)
		}
	}
}

func (s *simulation) work() {
	if s.random.IntN(3) > 0 { // Otherwise most cards would die in their first load.
		for _, k := range []*kind{s.seal, s.window, s.winning} {
			_, err := s.Preload(s.t.Context(), k.key)
			require.NoError(s.t, err)
		}
	}
	for i, f := range s.fates {
		f.callsLeft.Store(s.doomed[i])
	}
	// A failure is followed by reads that succeed, so the keys can always be read.
	var reads, failures atomic.Int64
	period := int64(13 + s.random.IntN(100))
	s.disk.fault.Store(new(func() error {
		if reads.Add(1)%period != 0 {
			return nil
		}
		return []error{syscall.EIO, syscall.ESTALE}[failures.Add(1)%2]
	}))
	var jobs []<-chan error
	var meddling sync.WaitGroup
	bursts := s.seed%2 == 1
	for range map[bool]int{false: 8, true: 4}[bursts] {
		k := []*kind{s.seal, s.seal, s.window, s.winning}[s.random.IntN(4)]
		jobs = append(jobs, s.start(k, 1+s.random.IntN(map[*kind]int{s.seal: 3, s.window: 2, s.winning: 1}[k])))
		time.Sleep(s.upTo(watchdog))
		s.meddle(k, &meddling)
	}
	s.await(jobs)
	meddling.Wait()
	if bursts {
		s.burst()
	}
	status := s.Status()
	for i, card := range status.Devices {
		if !s.fates[i].dead.Load() {
			require.NoError(s.t, card.Fault)
			require.Zero(s.t, card.Failures, "card %d", i)
		} else if card.Fault != nil {
			s.seen["retired cards"]++
		}
	}
	for i, card := range s.cards {
		s.seen["regroups"] += gpu.Regroups(card)
		if isInParts(s.seed, i) {
			s.seen["partitions in parts"] += status.Devices[i].Partitions
		}
	}
	s.seen["partitions"] += status.Counters.Partitions
	s.seen["retries"] += status.Counters.Retries
	s.seen["preemptions"] += status.Counters.Preemptions
	s.seen["evictions"] += status.Counters.KeyEvictions
	s.seen["failed reads"] += failures.Load()
	s.seen["hangs"] += s.hangs.Load()
}

func (s *simulation) await(jobs []<-chan error) {
	for i, done := range jobs {
		select {
		case err := <-done:
			require.NoError(s.t, err, "job %d", i)
		case <-time.After(time.Hour):
			require.Failf(s.t, "a job does not end", "job %d: %+v", i, s.Status())
		}
	}
}

// burst has seal jobs arrive just after passes have begun, so that those start again. The first job
// gives a card the length of a pass, and the last preempts the others.
func (s *simulation) burst() {
	s.await([]<-chan error{s.start(s.seal, 1)})
	var jobs []<-chan error
	for range 4 {
		jobs = append(jobs, s.start(s.seal, 1))
		time.Sleep(s.upTo(20 * time.Millisecond))
	}
	s.await(append(jobs, s.start(s.window, 1)))
}

func (s *simulation) meddle(k *kind, meddling *sync.WaitGroup) {
	switch s.random.IntN(8) {
	case 0:
		s.seen["stalls"]++
		s.disk.stall(s.upTo(8 * watchdog))
	case 1:
		s.seen["touches"]++
		require.NoError(s.t, os.Chtimes(k.path, time.Time{}, time.Unix(s.random.Int64N(1<<30), 0)))
	case 2:
		meddling.Go(func() {
			_, _, err := s.Evict(s.t.Context(), k.key.Name)
			assert.NoError(s.t, err)
		})
	case 3:
		meddling.Go(func() {
			_, err := s.Preload(s.t.Context(), k.key)
			assert.NoError(s.t, err)
		})
	}
}
