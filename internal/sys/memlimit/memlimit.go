// Package memlimit finds how much host memory this process may use.
package memlimit

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Limit is an amount of memory and what imposes it.
type Limit struct {
	Bytes  int64
	Source string // "RAM", "cgroup v1" or "cgroup v2"
}

// Host returns the lowest of the machine's RAM and the limits on this process's
// cgroup and its ancestors.
func Host() (Limit, error) { return lowest(os.DirFS("/")) }

// Budget returns the limit less a margin for all that the engine does not count:
// an eighth of it, and at most 5 GiB.
func (l Limit) Budget() int64 { return l.Bytes - min(l.Bytes/8, 5*bytesize.GiB) }

func lowest(root fs.FS) (Limit, error) {
	ram, ok := memTotal(root)
	if !ok {
		return Limit{}, errors.New("cannot read MemTotal from /proc/meminfo")
	}
	limit := Limit{ram, "RAM"}
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3) // id:controllers:path
		switch {
		case len(fields) != 3:
		case fields[1] == "":
			limit.lower(root, "cgroup v2", "sys/fs/cgroup", fields[2], "memory.max")
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			limit.lower(root, "cgroup v1", "sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes")
		}
	}
	return limit, nil
}

// lower applies the limits from group up to the mount point. Absent files are
// normal: a container sees its own group at the mount point, whatever its path.
func (l *Limit) lower(root fs.FS, source, mount, group, file string) {
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		n, err := strconv.ParseInt(read(root, path.Join(mount, group, file)), 10, 64)
		if err == nil && n > 0 && n < l.Bytes {
			*l = Limit{n, source}
		}
		if group == "/" {
			return
		}
	}
}

func memTotal(root fs.FS) (int64, bool) {
	for line := range strings.Lines(read(root, "proc/meminfo")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "MemTotal:" {
			n, err := strconv.ParseInt(fields[1], 10, 64)
			return n * bytesize.KiB, err == nil
		}
	}
	return 0, false
}

// read returns a file's trimmed text, or nothing if it cannot be read.
func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}
