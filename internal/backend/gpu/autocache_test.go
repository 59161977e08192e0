package gpu

import (
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

func TestTheAutomaticLimitIsTheLeastOfThree(t *testing.T) {
	for name, c := range map[string]struct{ ram, budgetLeft, available, want int64 }{
		"an idle host":        {128, 110, 120, 16},
		"a busy host":         {128, 110, 55, 16},
		"a busier host":       {128, 110, 20, 4},
		"a host that is full": {128, 110, 16, 0},
		"a small budget":      {128, 21, 120, 5},
		"a small host":        {16, 10, 14, 0},
	} {
		const unit = bytesize.GiB
		assert.Equal(t, c.want*unit, AutomaticCacheLimit(c.ram*unit, c.budgetLeft*unit, c.available*unit), name)
	}
}

// A spareHost is an automatic Host whose budget and system have so many bytes to spare, beyond the margin.
type spareHost struct {
	*Host
	budget, system atomic.Int64
}

func newSpareHost(bytes int64) *spareHost {
	h := &spareHost{Host: NewHost(0)}
	h.budget.Store(bytes)
	h.system.Store(1 << 40)
	h.auto = &automatic{ram: 1 << 40, budgetLeft: func() int64 { return cacheMargin + h.budget.Load() }, interval: time.Millisecond, ceiling: math.MaxInt64}
	h.pageCacheRoom = func() int64 { return cacheMargin + h.system.Load() }
	h.renewLimit()
	return h
}

// count returns the pieces that are cached, and the buffers that exist.
func (h *Host) count() (cached, buffers int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, file := range h.files {
		cached += len(file.pieces)
	}
	return cached, len(h.all)
}

func (h *Host) awaitCount(t *testing.T, cached, buffers int) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		nowCached, nowBuffers := h.count()
		assert.Equal(t, [2]int{cached, buffers}, [2]int{nowCached, nowBuffers})
	}, 10*time.Second, time.Millisecond)
}

// readPieces reads pieces of H one after another, as often as it is told, and returns the last round's misses.
func (f *fixture) readPieces(t *testing.T, k *key, first, end int, w reuse, rounds int) (misses int) {
	t.Helper()
	transfer := k.newTransfer(hQuery, 0, k.points(hQuery))
	transfer.reuse = w
	require.LessOrEqual(t, end, len(transfer.missing))
	for range rounds {
		misses = 0
		for number := first; number < end; number++ {
			before := f.bytesRead.Load()
			p := transfer.read(t.Context(), number)
			require.NoError(t, p.err)
			k.device.host.put(k.device, p.buffer)
			if f.bytesRead.Load() > before {
				misses++
			}
		}
	}
	return misses
}

// cacheFixture returns a streamed key, and leaves one buffer in the ring.
func cacheFixture(t *testing.T, h *Host) (*fixture, *key) {
	f := newFixture(t, 17, 1)
	k := f.streamedKey(t, h).(*key)
	h.mu.Lock()
	h.unlockAndTrim(k.device, 1)
	return f, k
}

func pieces(n int) int64 { return int64(n * testTuning.pieceBytes) }

func TestAnAutomaticCacheTakesWhatIsReadAgain(t *testing.T) {
	h := newSpareHost(pieces(4))
	f, k := cacheFixture(t, h.Host)
	f.readPieces(t, k, 0, 6, readOnce, 3)
	f.readPieces(t, k, 0, 4, readByEachPass, 1)
	require.Zero(t, k.Placement().CachedBytes)
	require.Zero(t, f.readPieces(t, k, 0, 4, readByEachPass, 2))

	require.Zero(t, f.readPieces(t, k, 4, 6, readByEachRun, 3), "these displace a pass's")
	require.Equal(t, 2, f.readPieces(t, k, 0, 4, readByEachPass, 1))
	for range 3 {
		require.Zero(t, f.readPieces(t, k, 4, 6, readByEachRun, 1))
		require.Equal(t, 2, f.readPieces(t, k, 0, 4, readByEachPass, 1), "a cycle keeps a fixed part")
	}
}

func TestAnUrgentRunPinsOnlyAShareOfTheCache(t *testing.T) {
	h := newSpareHost(pieces(urgentGrowthShare))
	f, k := cacheFixture(t, h.Host)
	for _, misses := range []int{5, 4} {
		end := h.beginUrgentRun()
		require.Equal(t, misses, f.readPieces(t, k, 0, 6, readByEachRun, 3))
		end()
	}
	require.Zero(t, f.readPieces(t, k, 0, 6, readByEachRun, 2), "other runs have no such bound")
}

func TestOnlyAKeyThatIsOutOfUseLosesItsPieces(t *testing.T) {
	h := newSpareHost(pieces(4))
	f, k := cacheFixture(t, h.Host)
	other, visitor := cacheFixture(t, h.Host)
	f.readPieces(t, k, 0, 4, readByEachPass, 2)
	for range 3 {
		other.readPieces(t, visitor, 0, 4, readByEachRun, 1)
		require.Zero(t, f.readPieces(t, k, 0, 4, readByEachPass, 1))
	}
	require.Zero(t, other.readPieces(t, visitor, 0, 4, readByEachRun, 3))
	require.Zero(t, k.Placement().CachedBytes)
	require.Zero(t, f.readPieces(t, k, 0, 4, readByEachPass, 3))
	_, buffers := h.count()
	require.Equal(t, 5, buffers, "the pieces changed hands without new memory")
}

func TestAnIdleCacheFreesWhatIsWantedElsewhere(t *testing.T) {
	h := newSpareHost(pieces(6))
	f, k := cacheFixture(t, h.Host)
	f.readPieces(t, k, 0, 3, readByEachPass, 2)
	f.readPieces(t, k, 3, 6, readByEachRun, 2)
	h.awaitCount(t, 6, 6)

	h.budget.Store(pieces(3))
	h.awaitCount(t, 3, 3)
	require.Zero(t, f.readPieces(t, k, 3, 6, readByEachRun, 1), "a pass's pieces go first")

	h.system.Store(0)
	h.renewLimit()
	require.Zero(t, h.unused())
	require.Equal(t, pieces(3), k.Placement().CachedBytes, "what it holds counts as available")
	h.system.Store(-pieces(3))
	h.awaitCount(t, 0, 0)

	h.system.Store(1 << 40)
	h.renewLimit()
	require.Zero(t, f.readPieces(t, k, 3, 6, readByEachRun, 3))
}

func TestProofsAreRightWhileTheLimitChanges(t *testing.T) {
	f, h := newFixture(t, 9, 1), newSpareHost(1<<30)
	k := f.streamedKey(t, h.Host)
	f.check(t, k)
	f.check(t, k)
	require.Zero(t, f.check(t, k).read)

	var calls atomic.Int64
	f.onRead.Store(new(func(snark.Section) { h.budget.Store(pieces(int(calls.Add(1) % 7))) }))
	h.budget.Store(0)
	h.renewLimit()
	for range 3 {
		f.check(t, k)
	}
}

func TestPointsThatStayOnTheCardAreNotCached(t *testing.T) {
	f := newFixture(t, 9, 1)
	k := loadKey(t, openWith(t, 0, NewHost(1<<30)), f.request()).(*key)
	for a := range k.arrays() {
		a.filled = 0
	}
	require.Positive(t, f.check(t, k).read)
	require.Zero(t, k.Placement().CachedBytes)
}

// faultyKey loads a key on a card that passes each call to inject first.
func (f *fixture) faultyKey(t *testing.T, h *Host, inject func(doing string) error) *key {
	card := devicetest.Twin(t, 0)
	card.Monitor().Inject = inject
	d, err := openCard(card, 0, h, testTuning)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return loadKey(t, d, f.request()).(*key)
}

// refusingKey loads a key on a card that refuses to pin once the flag is set, and empties the ring.
func (f *fixture) refusingKey(t *testing.T, h *Host) (*key, *atomic.Bool) {
	var refuses atomic.Bool
	k := f.faultyKey(t, h, func(doing string) error {
		if refuses.Load() && strings.HasPrefix(doing, "pin") {
			return errors.New("refused")
		}
		return nil
	})
	h.mu.Lock()
	h.unlockAndTrim(k.device, 0)
	return k, &refuses
}

func TestARefusalToPinHalvesTheCacheAndSparesTheRing(t *testing.T) {
	f, h := newFixture(t, 17, 1), newSpareHost(1<<30)
	k, refuses := f.refusingKey(t, h.Host)
	f.readPieces(t, k, 0, 4, readByEachRun, 2)
	refuses.Store(true)
	f.readPieces(t, k, 0, 6, readByEachRun, 3)
	h.awaitCount(t, 2, 3)
	require.NoError(t, k.Placement().PinError)
}

func TestAnAutomaticCacheTakesNoUnpinnedMemory(t *testing.T) {
	f, k := cacheFixture(t, newSpareHost(1<<30).Host)
	require.NoError(t, k.SetPinned(false))
	require.Equal(t, 4, f.readPieces(t, k, 0, 4, readByEachRun, 3))
}

func TestACardThatHangsKeepsNoOtherFromShrinkingTheCache(t *testing.T) {
	f, h := newFixture(t, 17, 1), newSpareHost(pieces(6))
	var armed, hung atomic.Bool
	resume := make(chan struct{})
	defer close(resume)
	k := f.faultyKey(t, h.Host, func(doing string) error {
		if armed.Load() && strings.HasPrefix(doing, "unpin") {
			hung.Store(true)
			<-resume
		}
		return nil
	})
	f.readPieces(t, k, 0, 6, readByEachRun, 2)
	armed.Store(true)
	h.budget.Store(0)
	require.Eventually(t, hung.Load, 10*time.Second, time.Millisecond)

	f.check(t, f.streamedKey(t, h.Host))
	require.Eventually(t, func() bool { return k.Placement().CachedBytes == 0 }, 10*time.Second, time.Millisecond)
}

func TestARefusalToPinAnotherSizeLeavesNoCachedMemoryInTheRing(t *testing.T) {
	f, h := newFixture(t, 17, 1), newSpareHost(1<<30)
	k, refuses := f.refusingKey(t, h.Host)
	f.readPieces(t, k, 0, 6, readByEachRun, 2)
	refuses.Store(true)
	b, err := h.take(k.device, testTuning.pieceBytes/2)
	require.NoError(t, err)
	h.put(k.device, b)
	h.awaitCount(t, 0, 1)
}
