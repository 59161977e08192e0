package plan

import "github.com/kilnzk/kiln/internal/backend/gpu"

// Transfers are those of one proof.
type Transfers struct {
	// TrafficBytes goes to the cards for one proof, and FileBytes of that comes from key files.
	TrafficBytes int64 `json:"traffic_bytes"`
	FileBytes    int64 `json:"file_bytes"`
	// CopiedBytes is the part of FileBytes that misses the key cache, and that the CPU therefore copies.
	CopiedBytes int64 `json:"copied_bytes"`
	// LinkSeconds is the least time between proofs with every card's link busy.
	LinkSeconds float64 `json:"link_seconds"`
	// DiskReadBytes estimates the part of CopiedBytes that misses the page cache. All cards share the
	// disk, which takes DiskSeconds for it.
	DiskReadBytes int64   `json:"disk_read_bytes"`
	DiskSeconds   float64 `json:"disk_seconds"`
}

// slowPassSeconds is how long a pass must read from the disk to start again for a proof that arrives half a
// second late. On average it does so halfway through the time allowed, and reads 1/rereadShare of its points twice.
const slowPassSeconds, rereadShare = 4, 2 * gpu.RegroupShare

func (p *Plan) transfers(proof *Proof, f gpu.Forecast) Transfers {
	passes, restarted := p.Host.passes(proof, f.Group, 1), p.Host.passes(proof, f.Group, 0)
	if t := p.transfersWith(proof.Partitions, passes, f); restarted == passes || t.DiskSeconds*float64(passes.proofs) < slowPassSeconds {
		return t
	}
	f.PerPass += f.PerPass / rereadShare
	return p.transfersWith(proof.Partitions, restarted, f)
}

func (p *Plan) transfersWith(partitions int, passes passes, f gpu.Forecast) (t Transfers) {
	h := p.Host
	t.FileBytes = streamed(f, partitions, passes)
	t.TrafficBytes = t.FileBytes + int64(partitions)*f.WitnessTraffic
	t.CopiedBytes = streamed(uncached(f, p.KeyCacheBytes), partitions, passes)
	if p.PageCacheLeftBytes != nil {
		t.DiskReadBytes = min(t.CopiedBytes, h.diskReads(f, partitions, passes, *p.PageCacheLeftBytes, p.KeyCacheBytes))
	}
	t.LinkSeconds = float64(t.TrafficBytes) / float64(h.Link) / float64(max(1, h.Cards))
	t.DiskSeconds = float64(t.DiskReadBytes) / float64(h.Disk)
	return t
}

// passes are the reads of the points of bits that so many proofs share.
type passes struct{ reads, proofs int }

// times returns a proof's share, if each pass reads the given bytes.
func (p passes) times(bytes int64) int64 { return bytes * int64(p.reads) / int64(p.proofs) }

// streamed returns the bytes of a key's points that a proof reads.
func streamed(f gpu.Forecast, partitions int, passes passes) int64 {
	return int64(partitions)*f.PerRun + passes.times(f.PerPass)
}

// passes are those of a long series of proofs. With fewer proofs than cards, each spreads over several,
// and makes a pass on each. Otherwise a card's proofs share one, but for those that are late: the pass has
// begun by the time that a new proof takes the place of the one that has just ended.
func (h Host) passes(proof *Proof, group, late int) passes {
	inFlight := max(1, proof.InFlight)
	cards := min(proof.Partitions, ceilDiv(h.Cards, inFlight))
	return passes{
		reads:  max(cards, ceilDiv(proof.Partitions, max(1, group))),
		proofs: max(1, min(inFlight/max(1, h.Cards)-late, group/proof.Partitions)),
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
