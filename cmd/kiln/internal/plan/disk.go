package plan

import (
	"errors"

	"github.com/kilnzk/kiln/internal/backend/gpu"
)

// A Disk is the rate at which the keys' disk reads large runs, in bytes a second.
type Disk int64

// UsualDisk is a modest NVMe drive.
const UsualDisk Disk = 2e9

// ParseDisk reads a rate such as "500MB/s".
func ParseDisk(text string) (Disk, error) {
	if rate, ok := parseRate(text); ok {
		return Disk(rate), nil
	}
	return 0, errors.New("use a rate such as 2GB/s for an NVMe drive, 500MB/s for a SATA SSD, or 150MB/s for a hard disk")
}

// diskReads estimates what a proof reads from the disk, in a series of proofs under one key, given the
// room for both caches and the key cache's part of it. One card keeps a fixed part in that room. With several,
// the system drops what was used longest ago, so a cycle of reads that is larger than the page cache gets no hits.
func (h Host) diskReads(f gpu.Forecast, partitions int, passes passes, room, keyCache int64) int64 {
	if h.Cards > 1 {
		f, room = uncached(f, keyCache), max(0, room-keyCache)
	}
	missing := f.PointBytes - f.ResidentBytes
	switch kept := gpu.PageCacheKeeps(missing, room); {
	case kept == missing:
		return 0
	case h.Cards == 1:
		return streamed(uncached(f, kept), partitions, passes)
	case f.PerRun <= room: // Only a pass evicts the partitions' points.
		return passes.times(f.PerRun + f.PerPass)
	default:
		return streamed(f, partitions, passes)
	}
}
