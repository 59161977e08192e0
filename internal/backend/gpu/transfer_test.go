package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/snark"
)

func (f *fixture) streamedKey(t *testing.T, host *Host) backend.Key {
	return streamKey(t, host, f.request())
}

// streamKey loads a key that has its witnesses on the card, and none of its points.
func streamKey(t *testing.T, host *Host, req backend.KeyRequest) backend.Key {
	k := loadKey(t, openWith(t, 0, host), req).(*key)
	for a := range k.arrays() {
		k.drop(&a.allocation)
		k.allocations = slices.DeleteFunc(k.allocations, func(b *allocation) bool { return b == &a.allocation })
	}
	return k
}

func TestCardsShareThePinnedCache(t *testing.T) {
	f, other := newFixture(t, 9, 1), newFixture(t, 9, 1)
	host := NewHost(1 << 30)
	first, second := f.streamedKey(t, host), f.streamedKey(t, host)
	require.Zero(t, first.Placement().CachedBytes)
	require.Positive(t, f.check(t, first).read)
	require.Zero(t, f.check(t, second).read)

	// In half that memory, the cache keeps what each run reads, and follows the running key.
	half := first.Placement().CachedBytes / 2
	host = NewHost(half)
	first, second = f.streamedKey(t, host), other.streamedKey(t, host)
	cold := f.check(t, first).read
	hook := func(section snark.Section) {
		assert.NotEqual(t, snark.H, section)
	}
	f.onRead.Store(&hook)
	require.Less(t, f.check(t, first).read, cold)
	require.InDelta(t, half, first.Placement().CachedBytes, float64(testTuning.pieceBytes))
	other.check(t, second)
	require.Zero(t, first.Placement().CachedBytes)
	require.LessOrEqual(t, second.Placement().CachedBytes, half)
}

func TestTheHostHoldsNothingOnceItsKeysAreClosed(t *testing.T) {
	f, host := newFixture(t, 5, 1), NewHost(1<<30)
	t.Run("open", func(t *testing.T) {
		f.check(t, f.streamedKey(t, host))
		require.NotEmpty(t, host.all)
	})
	require.Empty(t, host.all)
	require.Zero(t, host.cached)
}

func TestAFileThatFailsMeanwhileIsBlamed(t *testing.T) {
	f := newFixture(t, 9, 1)
	k := f.streamedKey(t, nil)
	requireBadKey := func(message string) {
		t.Helper()
		r := stageWith(t, k, f.samples[0].Witness, skipB1)
		defer r.Release()
		err := r.Compute(t.Context(), backend.ComputeOptions{})
		require.ErrorIs(t, err, snark.ErrBadKey)
		require.NotErrorIs(t, err, device.ErrFault)
		require.ErrorContains(t, err, message)
	}
	for _, section := range []snark.Section{snark.H, snark.L, snark.B2} {
		f.cutOff.Store(&section)
		requireBadKey("cut off")
		f.cutOff.Store(nil)

		f.sections[section][7*section.PointBytes()+20] ^= 1
		requireBadKey(fmt.Sprintf("test.params: point 7 of %s ", section))
		f.sections[section][7*section.PointBytes()+20] ^= 1
	}
	f.check(t, k)
}

func TestARunYieldsWhileADiskStalls(t *testing.T) {
	f := newFixture(t, 9, 1)
	k, stalled, resume := f.streamedKey(t, nil), atomic.Bool{}, make(chan struct{})
	hook := func(section snark.Section) {
		if section == snark.H {
			stalled.Store(true)
			<-resume
		}
	}
	f.onRead.Store(&hook)
	r := stageWith(t, k, f.samples[0].Witness, skipB1)
	require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: stalled.Load}), backend.ErrPreempted)
	close(resume)

	// Interrupted at every third poll, it still gets to the end.
	polls := 0
	opts := backend.ComputeOptions{Preempt: func() bool { polls++; return polls%3 == 0 }}
	for err := r.Compute(t.Context(), opts); err != nil; err = r.Compute(t.Context(), opts) {
		require.ErrorIs(t, err, backend.ErrPreempted)
	}
	requireSums(t, f.want[0], finish(t, r, backend.ComputeOptions{}))
}

func TestAPieceWhoseReadFailedIsNotCached(t *testing.T) {
	f := newFixture(t, 9, 1)
	k := f.streamedKey(t, NewHost(1<<30)).(*key)
	transfer := k.newTransfer(hQuery, 0, 1)
	transfer.reuse = readByEachRun
	f.cutOff.Store(new(snark.H))
	failed := transfer.read(t.Context(), 0)
	require.Error(t, failed.err)
	k.device.host.put(k.device, failed.buffer)
	require.Zero(t, k.Placement().CachedBytes)
	f.cutOff.Store(nil)
	f.check(t, k)
}

func TestKeysInMemoryShareNoPieces(t *testing.T) {
	host := NewHost(1 << 30)
	fixtures := []*fixture{newFixture(t, 9, 1), newFixture(t, 12, 1)}
	var loaded []backend.Key
	for _, f := range fixtures {
		f.inMemory = true
		loaded = append(loaded, f.streamedKey(t, host))
	}
	for i, f := range fixtures {
		require.Positive(t, f.check(t, loaded[i]).read)
		require.Zero(t, loaded[i].Placement().CachedBytes)
	}
}

// garbling is a reader that returns a damaged point once.
type garbling struct {
	frontend.Reader
	done atomic.Bool
}

func (g *garbling) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	err := g.Reader.ReadPoints(ctx, query, first, dst)
	if query == hQuery && first == 0 && !g.done.Swap(true) {
		dst[20] ^= 1
	}
	return err
}

func TestAPointThatOnlyTheCardFindsBadDoesNotDiscreditTheKey(t *testing.T) {
	f := newFixture(t, 9, 1)
	k := f.streamedKey(t, NewHost(1<<30)).(*key)
	k.file.Reader = &garbling{Reader: k.file.Reader}
	r := stageWith(t, k, f.samples[0].Witness, skipB1)
	err := r.Compute(t.Context(), backend.ComputeOptions{})
	r.Release()
	require.ErrorIs(t, err, device.ErrFault)
	require.NotErrorIs(t, err, snark.ErrBadKey)
	f.check(t, k)
}

func TestTheRingIsPinnedAndFreedThroughCardsThatWork(t *testing.T) {
	f, host := newFixture(t, 5, 1), NewHost(0)
	var dead atomic.Bool
	card := devicetest.Twin(t, 0)
	card.Monitor().Inject = func(string) error { return map[bool]error{true: errors.New("it is dead")}[dead.Load()] }
	first, err := openCard(card, 0, host, testTuning)
	require.NoError(t, err)
	k, err := first.LoadKey(t.Context(), f.request())
	require.NoError(t, err)
	dead.Store(true)
	_, err = host.take(first, 4096)
	require.ErrorIs(t, err, device.ErrFault)
	require.NoError(t, k.Placement().PinError)

	require.NoError(t, errors.Join(k.Close(), first.Close()))
	require.NotEmpty(t, host.all, "it cannot unpin them")
	t.Run("another card", func(t *testing.T) { openWith(t, 0, host) })
	require.Empty(t, host.all)
}

func TestARunThatLosesTheWorkspaceAfterEveryChunkEnds(t *testing.T) {
	f, other := newFixture(t, 17, 1), newFixture(t, 5, 1)
	k := f.streamedKey(t, nil).(*key)
	intruder := loadKey(t, k.device, other.request())
	require.Same(t, k.workspace, intruder.(*key).workspace)
	r := stageWith(t, k, f.samples[0].Witness, skipB1).(*run)
	defer r.Release()
	// It yields after each chunk of its own sums, when no other is on its way.
	afterAChunk := func() bool {
		next := r.runner.Issued()
		return !r.computed && next > 0 && r.runner.Steps[next-1].Points > 0
	}
	pauses := 0
	for err := r.Compute(t.Context(), backend.ComputeOptions{Preempt: afterAChunk}); err != nil; pauses++ {
		require.ErrorIs(t, err, backend.ErrPreempted)
		require.Less(t, pauses, 100)
		other.check(t, intruder)
		err = r.Compute(t.Context(), backend.ComputeOptions{Preempt: afterAChunk})
	}
	got, err := r.Collect()
	require.NoError(t, err)
	requireSums(t, f.want[0], got)
	require.Greater(t, pauses, 4)
}
