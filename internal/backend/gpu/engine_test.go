package gpu_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/synth"
)

// These tests run the engine over this backend on the virtual clock of testing/synctest. Kernels take
// no time there and a disk takes exactly its own, so the tests do not depend on the machine's speed.

const watchdog = 2 * time.Second

// chain has a wide variable and two bits for each link. The witness follows from the seed.
func chain(links int, seed uint64) synth.Definition {
	return func(b *synth.Builder) {
		random, x := rand.New(rand.NewPCG(seed, 0)), b.Num(fr.NewElement(3+seed))
		for range links {
			x = b.Mul(b.Add(x, b.Pack([]synth.Bit{b.Bit(random.IntN(2) == 0), b.Bit(random.IntN(2) == 0)})), x)
		}
		b.Inputize(x)
	}
}

// A kind is a circuit with its key file.
type kind struct {
	key      engine.Key
	path     string
	links    int
	priority engine.Priority
	least    int // VRAM
}

func newKind(t *testing.T, name string, links int, priority engine.Priority) *kind {
	circuit, err := synth.Compile(chain(links, 0))
	require.NoError(t, err)
	made, err := groth16.DevelopmentKey(t.Context(), circuit)
	require.NoError(t, err)
	k := &kind{path: filepath.Join(t.TempDir(), name+".params"), links: links, priority: priority}
	require.NoError(t, made.WriteFile(t.Context(), k.path))
	k.key = engine.Key{Name: name, Open: func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
		key, err := groth16.OpenProvingKey(k.path, circuit)
		return circuit, key, err
	}}
	_, file, err := k.key.Open(t.Context())
	require.NoError(t, err)
	k.least = gpu.LeastVRAM(t, backend.KeyRequest{Key: (*keys.ProvingKey)(file).Spec(), Slots: 2})
	return k
}

// kinds stand for Filecoin's. Two are large keys under the tests' tuning.
type kinds struct{ seal, window, winning *kind }

func newKinds(t *testing.T, sealLinks int) kinds {
	devicetest.Device(t)
	return kinds{newKind(t, "seal", sealLinks, engine.PriorityNormal), newKind(t, "window", 30, engine.PriorityHigh), newKind(t, "winning", 3, engine.PriorityCritical)}
}

type machine struct {
	*engine.Engine
	kinds
	t     *testing.T
	disk  *disk
	cards []backend.Device
	seeds atomic.Uint64
}

// run starts an engine on the cards, and checks afterwards that they hold nothing.
func (m *machine) run(cfg engine.Config, test func()) {
	hooks := &testhook.Hooks{SkipSelfTest: true}
	for _, card := range m.cards {
		hooks.Devices = append(hooks.Devices, m.disk.attach(card))
	}
	cfg.Watchdog, cfg.MemoryBudget = watchdog, 1<<30
	var err error
	m.Engine, err = engine.New(testhook.With(m.t.Context(), hooks), cfg)
	require.NoError(m.t, err)
	defer func() {
		_ = m.Close() // It names a card that still hangs.
		time.Sleep(24 * time.Hour)
		assert.NoError(m.t, m.Close())
		assert.Zero(m.t, m.Status().Memory.Used)
		for _, card := range m.cards {
			used, _ := card.Memory()
			assert.Zero(m.t, used)
		}
	}()
	test()
}

// start submits a job, whose proofs the engine verifies.
func (m *machine) start(k *kind, partitions int) <-chan error {
	job, done := engine.Job{Key: k.key, Priority: k.priority}, make(chan error, 1)
	for range partitions {
		job.Partitions = append(job.Partitions, engine.Partition{Define: chain(k.links, m.seeds.Add(1))})
	}
	go func() {
		_, err := m.Prove(context.Background(), job)
		done <- err
	}()
	return done
}

func (m *machine) prove(k *kind) {
	m.t.Helper()
	require.NoError(m.t, <-m.start(k, 1))
}

// slowSeal makes the points that a seal partition streams take so long.
func (m *machine) slowSeal(took time.Duration) {
	m.prove(m.seal)
	before := m.disk.bytes.Load()
	m.prove(m.seal)
	streamed := m.disk.bytes.Load() - before
	require.Positive(m.t, streamed)
	m.disk.pace(streamed, took)
}

// onOneCard runs a test on a card that streams most of the seal key, which alone is on the disk. The
// card must never be blamed.
func onOneCard(t *testing.T, k kinds, test func(t *testing.T, m *machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, kinds: k, disk: newDisk(func(name string) bool { return name == k.seal.path })}
		m.cards = []backend.Device{gpu.OpenShrunk(t, devicetest.Card(t), k.seal.least+90_000, nil)}
		m.run(engine.Config{}, func() {
			test(t, m)
			assert.Zero(t, m.Status().Devices[0].Failures)
		})
	})
}

func TestASlowDiskHoldsUpNoOtherKeyAndBlamesNoCard(t *testing.T) {
	k := newKinds(t, 330)
	for name, meanwhile := range map[string]func(m *machine){
		"a cold urgent key": func(m *machine) {
			start := time.Now()
			m.prove(m.window)
			assert.Less(m.t, time.Since(start), watchdog)
		},
		"an eviction": func(m *machine) {
			m.prove(m.window)
			time.Sleep(watchdog)
			start := time.Now()
			_, wasLoaded, err := m.Evict(m.t.Context(), "window")
			require.NoError(m.t, err)
			assert.True(m.t, wasLoaded && time.Since(start) < watchdog)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onOneCard(t, k, func(t *testing.T, m *machine) {
				m.slowSeal(10 * watchdog)
				seal := m.start(m.seal, 1)
				time.Sleep(watchdog)
				meanwhile(m)
				require.Empty(t, seal)
				require.NoError(t, <-seal)
			})
		})
	}
	t.Run("a stall during a load", func(t *testing.T) {
		onOneCard(t, k, func(t *testing.T, m *machine) {
			m.disk.stall(10 * watchdog)
			seal := m.start(m.seal, 1)
			time.Sleep(watchdog)
			m.prove(m.window)
			require.Empty(t, seal)
			require.NoError(t, <-seal)
		})
	})
}

// A disk serves its queue in order, so a key's share of it is its share of the queue. A seal partition has
// two transfers at most, and each has up to three reads under way.
func TestAnUrgentLoadHasMoreOfADiskThatItShares(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // With one processor, a transfer has two reads.
	onOneCard(t, newKinds(t, 330), func(t *testing.T, m *machine) {
		m.disk.holds = func(string) bool { return true }
		m.slowSeal(100 * time.Second)
		queuedDuring := func(preload func(context.Context, engine.Key) (bool, error)) (ofLoad, ofSeal int) {
			seal := m.start(m.seal, 1)
			time.Sleep(time.Second)
			start := time.Now().Add(100 * time.Millisecond) // The load first pauses the seal, to take its VRAM.
			_, err := preload(t.Context(), m.window.key)
			require.NoError(t, err)
			end := time.Now()
			require.Empty(t, seal)
			require.NoError(t, <-seal)
			_, _, err = m.Evict(t.Context(), "window")
			require.NoError(t, err)
			return m.disk.queueDepth(m.window.path, start, end), m.disk.queueDepth(m.seal.path, start, end)
		}
		ofLoad, ofSeal := queuedDuring(m.PreloadUrgent)
		assert.Equal(t, 3, ofLoad)
		assert.Contains(t, []int{1, 2}, ofSeal, "each of the seal's transfers goes on with one read")
		_, ofSeal = queuedDuring(m.Preload)
		assert.GreaterOrEqual(t, ofSeal, 3)
	})
}

func TestInterruptedWorkKeepsItsProgress(t *testing.T) {
	k := newKinds(t, 330)
	for _, partitions := range []int{1, 2} {
		onOneCard(t, k, func(t *testing.T, m *machine) {
			m.prove(m.window)
			const period, reading = time.Second, 6 * time.Second
			m.slowSeal(reading)
			start, seal := time.Now(), m.start(m.seal, partitions)
			for len(seal) == 0 {
				require.Less(t, time.Since(start), 2*time.Duration(partitions)*reading, "the seal job is unfinished")
				time.Sleep(period)
				m.prove(m.window)
			}
			require.NoError(t, <-seal)
			assert.Greater(t, m.Status().Counters.Preemptions, int64(4))
		})
	}
}

func TestOnlyAKeyThatIsBadWhenOpenedAgainFailsItsJobs(t *testing.T) {
	failOnce := func(errno syscall.Errno) func(m *machine) {
		return func(m *machine) {
			var failed atomic.Bool
			m.disk.fault.Store(new(func() error {
				if failed.Swap(true) {
					return nil
				}
				return errno
			}))
		}
	}
	for name, c := range map[string]struct {
		upset func(m *machine)
		want  string
	}{
		"touched":    {upset: func(m *machine) { require.NoError(m.t, os.Chtimes(m.seal.path, time.Time{}, time.Unix(1, 0))) }},
		"one EIO":    {upset: failOnce(syscall.EIO)},
		"one ESTALE": {upset: failOnce(syscall.ESTALE)},
		"cut off":    {func(m *machine) { require.NoError(m.t, os.Truncate(m.seal.path, 20_000)) }, "cut off"},
		"unreadable": {func(m *machine) { m.disk.fault.Store(new(func() error { return syscall.EIO })) }, "input/output error"},
	} {
		t.Run(name, func(t *testing.T) {
			onOneCard(t, newKinds(t, 160), func(t *testing.T, m *machine) {
				m.slowSeal(time.Second)
				c.upset(m)
				for _, done := range []<-chan error{m.start(m.seal, 1), m.start(m.seal, 1)} {
					if err := <-done; c.want == "" {
						require.NoError(t, err)
					} else {
						require.ErrorIs(t, err, engine.ErrBadKey)
						require.ErrorContains(t, err, c.want)
					}
				}
				assert.EqualValues(t, 1, m.Status().Counters.KeyLoads)
			})
		})
	}
}

// On this card the kernels read the witness where it lies, so it must be pinned.
func TestAWitnessIsPinnedThoughACardHasDiedWhileIdle(t *testing.T) {
	k := newKinds(t, 30)
	synctest.Test(t, func(t *testing.T) {
		first, host := &fate{fail: func() error { return errDead }}, gpu.NewHost(0)
		m := &machine{t: t, kinds: k, disk: newDisk(func(string) bool { return false })}
		twins := []device.Card{devicetest.Twin(t, 0), devicetest.Twin(t, 1)}
		twins[0].Monitor().Inject = first.inject
		for _, twin := range twins {
			m.cards = append(m.cards, gpu.OpenShrunk(t, twin, k.window.least-gpu.SmallKeyReserve, host))
		}
		m.run(engine.Config{}, func() {
			_, err := m.Preload(t.Context(), m.window.key)
			require.NoError(t, err)
			first.dead.Store(true)
			for range 4 {
				m.prove(m.window)
			}
			status := m.Status()
			require.Error(t, status.Devices[0].Fault)
			require.NoError(t, status.Keys[0].PinError)
			assert.Zero(t, status.Devices[1].Failures)
		})
	})
}
