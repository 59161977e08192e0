package sensors

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

func TestOpenWithoutAGPU(t *testing.T) {
	_, err := Open([]engine.DeviceStatus{{Name: "CPU"}})
	require.ErrorIs(t, err, ErrUnavailable)
}

func TestASlowCardDoesNotDelayAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		card := func(dev int, takes time.Duration) func() gauge.Reading {
			return func() gauge.Reading {
				time.Sleep(takes)
				return gauge.Reading{Device: dev}
			}
		}
		m := &Monitor{cards: []func() gauge.Reading{card(0, 42*time.Millisecond), card(1, 500*time.Millisecond)}}
		ctx, cancel := context.WithTimeout(t.Context(), 990*time.Millisecond)
		defer cancel()
		var readings [2]int
		m.Run(ctx, 100*time.Millisecond, func(r gauge.Reading) { readings[r.Device]++ })
		assert.Equal(t, [2]int{10, 2}, readings)
	})
}

func TestWatchPeakSeparatesPhases(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	const size = 128 << 20
	base, stop := memlimit.ResidentBytes(), WatchPeak()
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	for i := 0; i < size; i += os.Getpagesize() {
		memory[i] = 1
	}
	require.NoError(t, syscall.Munmap(memory))
	assert.Greater(t, stop(), base+size/2)
	assert.Less(t, WatchPeak()(), base+size/2)
}
