package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/kilnzk/kiln/cuda"
)

// watchRAM reads the resident set every 10 ms, until stop returns the most. That is zero without /proc.
func watchRAM() (stop func() int64) {
	peak := make(chan int64)
	go func() {
		for most, ticks := int64(0), time.Tick(10*time.Millisecond); ; {
			var mapped, resident int64
			statm, _ := os.ReadFile("/proc/self/statm")
			_, _ = fmt.Sscan(string(statm), &mapped, &resident)
			most = max(most, resident*int64(os.Getpagesize()))
			select {
			case <-ticks:
			case peak <- most:
				return
			}
		}
	}()
	return func() int64 { return <-peak }
}

// watchVRAM follows what the driver counts as used on card 0, until stop returns the most. That is
// zero without nvidia-smi.
func watchVRAM(ctx context.Context) (stop func() int64) {
	cards, _ := cuda.Devices()
	if len(cards) == 0 {
		return func() int64 { return 0 }
	}
	ctx, cancel := context.WithCancel(ctx)
	var readings strings.Builder
	watcher := exec.CommandContext(ctx, "nvidia-smi", "--id="+cards[0].PCIBusID(), "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=100")
	watcher.Stdout, watcher.Cancel = &readings, func() error { return watcher.Process.Signal(os.Interrupt) } // so that it flushes
	_ = watcher.Start()
	return func() (peak int64) {
		cancel()
		_ = watcher.Wait()
		for reading := range strings.FieldsSeq(readings.String()) {
			mib, _ := strconv.ParseInt(reading, 10, 64)
			peak = max(peak, mib<<20)
		}
		return peak
	}
}
