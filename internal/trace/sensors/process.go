package sensors

import (
	"context"
	"runtime"
	"syscall"
	"time"

	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// CPUTime returns the user and system time that the process has used.
func CPUTime() time.Duration {
	usage := ownUsage()
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// DiskReadBytes returns what the process's reads have brought from disks, and not from the page cache.
func DiskReadBytes() int64 { return 512 * ownUsage().Inblock }

// WatchPeak follows the resident set until stop is called, which returns the most
// that it held in between. The kernel's high-water mark covers the whole life of
// the process, so it is the answer only if it rose meanwhile; otherwise the answer
// is the largest of readings taken every 10 ms.
func WatchPeak() (stop func() int64) {
	ctx, cancel := context.WithCancel(context.Background())
	markBefore := highWaterMark()
	sampled := make(chan int64)
	go func() {
		var peak int64
		every(ctx, 10*time.Millisecond, func() { peak = max(peak, memlimit.ResidentBytes()) })
		sampled <- peak
	}()
	return func() int64 {
		cancel()
		peak := max(<-sampled, memlimit.ResidentBytes())
		if mark := highWaterMark(); mark > markBefore {
			return max(peak, mark)
		}
		return peak
	}
}

func highWaterMark() int64 {
	if runtime.GOOS == "darwin" {
		return ownUsage().Maxrss
	}
	return ownUsage().Maxrss * 1024
}

func ownUsage() (usage syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return usage
}
