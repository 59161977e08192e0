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
// bytes of page cache. One card keeps a fixed part there. With several, the system drops what was used
// longest ago, so a cycle of reads that is larger than the cache gets no hits.
func (h Host) diskReads(f gpu.Forecast, partitions, passes int, room int64) int64 {
	streamed := f.PointBytes - f.ResidentBytes
	kept := gpu.PageCacheKeeps(streamed, room)
	switch {
	case kept == streamed:
		return 0
	case h.Cards == 1: // The partitions' points are kept first.
		forRuns := min(kept, f.PerRun)
		return int64(partitions)*(f.PerRun-forRuns) + int64(passes)*max(0, f.PerPass-(kept-forRuns))
	case f.PerRun <= room: // Only a pass evicts the partitions' points.
		return int64(passes) * (f.PerRun + f.PerPass)
	default:
		return int64(partitions)*f.PerRun + int64(passes)*f.PerPass
	}
}
