// Package memlimit finds how much host memory this process may use, and how much it does.
package memlimit

import (
	"errors"
	"fmt"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Limit is an amount of memory and what imposes it.
type Limit struct {
	Bytes  int64
	Source string // "RAM" or "the cgroup"
}

// Host returns the lowest of the machine's RAM and the limits on this process's
// cgroup and its ancestors.
func Host() (Limit, error) {
	meminfo, _ := os.ReadFile("/proc/meminfo") // lowest reports it
	return lowest(meminfo, memlimit.FromCgroup)
}

// Budget returns the limit less a margin for all that the engine does not count:
// an eighth of it, and at most 5 GiB.
func (l Limit) Budget() int64 { return l.Bytes - min(l.Bytes/8, 5*bytesize.GiB) }

// lowest reads the RAM from /proc/meminfo, which unlike sysinfo(2) shows an LXC container's share.
// A cgroup that cannot be read counts as having no limit.
func lowest(meminfo []byte, cgroup func() (uint64, error)) (Limit, error) {
	var ram int64
	if _, err := fmt.Sscanf(string(meminfo), "MemTotal: %d kB", &ram); err != nil {
		return Limit{}, errors.New("cannot read MemTotal from /proc/meminfo")
	}
	if limit, err := cgroup(); err == nil && limit > 0 && limit < uint64(ram*bytesize.KiB) {
		return Limit{int64(limit), "the cgroup"}, nil
	}
	return Limit{ram * bytesize.KiB, "RAM"}, nil
}
