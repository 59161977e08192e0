package memlimit

import (
	"fmt"
	"math"
	"os"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// cgroupLimit is read once, since that searches the table of mounts.
var cgroupLimit = sync.OnceValues(memlimit.FromCgroup)

// PageCache estimates the bytes of files that the system could now keep in memory for this process: what
// programs leave of the RAM, and at most what the process leaves of its cgroup's limit. It has no bound
// where that is unknown.
func PageCache() int64 {
	meminfo, _ := os.ReadFile("/proc/meminfo")
	return pageCache(string(meminfo), ResidentBytes(), cgroupLimit)
}

func pageCache(meminfo string, resident int64, cgroup func() (uint64, error)) int64 {
	var unused, available int64
	if _, err := fmt.Sscanf(meminfo, "MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %d kB", &unused, &unused, &available); err != nil {
		return math.MaxInt64 / 2
	}
	room := available << 10
	if limit, err := cgroup(); err == nil && limit > 0 {
		room = min(room, int64(min(limit, math.MaxInt64))-resident)
	}
	return max(0, room)
}
