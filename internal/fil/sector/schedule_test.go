package sector_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/sector/sectortest"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// These tests run on synctest's clock, so minutes take no time and a busy machine changes nothing.

// linked returns n requests for one sector, through links in a store. Those of every
// hungEvery-th sector have "hung" in their names.
func linked(t *testing.T, n, hungEvery int) (requests []sector.Request) {
	store := t.TempDir()
	f := sectortest.Write(t, store, fil.Size2KiB, 0, 2)
	for i := range n {
		link := f
		link.Number, link.Sealed = uint64(i), filepath.Join(store, fmt.Sprint("sound", i))
		if hungEvery > 0 && i%hungEvery == 0 {
			link.Sealed = filepath.Join(store, fmt.Sprint("hung", i))
		}
		require.NoError(t, os.Symlink(f.Sealed, link.Sealed))
		requests = append(requests, sector.Request{Files: link, Challenges: []uint64{1}})
	}
	return requests
}

func isHung(path string) bool { return strings.HasPrefix(filepath.Base(path), "hung") }

// hanging returns a reader that hangs, until the test ends, when it opens or else when it reads a
// hung sector. It also returns when it last read another's replica.
func hanging(t *testing.T, atOpen bool) (sector.Reader, *atomic.Int64) {
	start, last := time.Now(), new(atomic.Int64)
	return sector.Reader{}.WithHook(func(path string, opening bool) error {
		if isHung(path) && opening == atOpen {
			<-t.Context().Done()
		} else if strings.HasPrefix(filepath.Base(path), "sound") {
			last.Store(int64(time.Since(start)))
		}
		return nil
	}), last
}

func requireOnlyHungFail(t *testing.T, r sector.Reader, requests []sector.Request) error {
	proofs, err := r.VanillaProofs(t.Context(), requests)
	require.ErrorAs(t, err, new(*task.SectorsError))
	for i, req := range requests {
		require.Equal(t, isHung(req.Sealed), proofs[i] == nil, req.Sealed)
	}
	return err
}

func TestAHungStoreDelaysNoOther(t *testing.T) {
	requests := append(linked(t, 320, 1), linked(t, 100, 0)...)
	for _, atOpen := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			reader, lastSound := hanging(t, atOpen)
			start := time.Now()
			assert.ErrorContains(t, requireOnlyHungFail(t, reader, requests), "hung0 after the sector had waited 2m0s")
			assert.Zero(t, lastSound.Load())
			assert.Equal(t, sector.DefaultTimeout+9*time.Second, time.Since(start))
		})
	}
}

func TestHungSectorsCostNoOtherInTheirFolder(t *testing.T) {
	requests := linked(t, 300, 2)
	synctest.Test(t, func(t *testing.T) {
		reader, lastSound := hanging(t, true)
		_ = requireOnlyHungFail(t, reader, requests)
		assert.Less(t, time.Duration(lastSound.Load()), 6*time.Second)
	})
}

func TestASlowDiskLosesNoSectorToItsQueue(t *testing.T) {
	requests := linked(t, 600, 0)
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		start := time.Now()
		free := start.Add(5 * time.Second) // it first spins up
		disk := sector.Reader{Timeout: 30 * time.Second}.WithHook(func(string, bool) error {
			mu.Lock()
			free = free.Add(max(time.Since(free), 0) + 20*time.Millisecond)
			served := free
			mu.Unlock()
			time.Sleep(time.Until(served))
			return nil
		})
		_, err := disk.VanillaProofs(t.Context(), requests)
		require.NoError(t, err)
		assert.Greater(t, time.Since(start), 2*disk.Timeout)
	})
}

func TestTheTimeLimitIsForAllOfASectorsReads(t *testing.T) {
	requests := linked(t, 1, 0)
	synctest.Test(t, func(t *testing.T) {
		dying := sector.Reader{}.WithHook(func(string, bool) error { time.Sleep(50 * time.Second); return nil })
		start := time.Now()
		_, err := dying.VanillaProofs(t.Context(), requests)
		assert.ErrorContains(t, err, "gave up on")
		assert.Equal(t, sector.DefaultTimeout, time.Since(start))
		time.Sleep(time.Minute) // for the read that was left behind
	})
}

func TestAHungStoreCannotUseUpTheThreads(t *testing.T) {
	hung, sound := linked(t, 100, 1), linked(t, 40, 0)
	sector.LimitThreads(t, 200)
	synctest.Test(t, func(t *testing.T) {
		var stuck atomic.Int64
		reader := sector.Reader{}.WithHook(func(path string, _ bool) error {
			if isHung(path) {
				stuck.Add(1)
				<-t.Context().Done()
			}
			return nil
		})
		var err error
		for range 3 {
			err = requireOnlyHungFail(t, reader, append(hung, sound...))
		}
		assert.ErrorContains(t, err, "was not tried")
		assert.LessOrEqual(t, stuck.Load(), int64(100))
	})
}

func TestWhatIsNotASectorsFaultNamesNone(t *testing.T) {
	requests := linked(t, 3, 2)
	synctest.Test(t, func(t *testing.T) {
		reader, _ := hanging(t, false)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := reader.VanillaProofs(ctx, requests)
		assert.Equal(t, context.DeadlineExceeded, err)

		_, err = sector.Reader{}.WithHook(func(string, bool) error { return syscall.EMFILE }).VanillaProofs(t.Context(), requests)
		assert.ErrorIs(t, err, hostmem.ErrShortage)
		assert.NotErrorAs(t, err, new(*task.SectorsError))
	})
}
