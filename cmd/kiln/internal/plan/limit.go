package plan

import (
	"fmt"
	"sort"

	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Limit is the part of a host that holds proofs back most. The kernels are left out: their speed
// can only be measured.
type Limit string

// The limits.
const (
	// LimitRAM means that the daemon lacks the memory for the proofs in flight.
	LimitRAM Limit = "ram"
	// LimitVRAM means that the card lacks room for the witness or the sparse arrays, and that this
	// makes the transfers take at least half as long again.
	LimitVRAM Limit = "vram"
	// LimitDisk and LimitLink name the slower of the two.
	LimitDisk Limit = "disk"
	LimitLink Limit = "link"
)

// A Relief is the least VRAM that lifts LimitVRAM, and a proof's traffic to the cards with that.
type Relief struct {
	VRAMBytes    int64 `json:"vram_bytes"`
	TrafficBytes int64 `json:"traffic_bytes"`
}

// cramped reports whether the card lacks what a partition then reads many times over.
func cramped(f gpu.Forecast) bool { return !f.WitnessOnCard || !f.WholeSparse }

func (t Transfers) seconds() float64 { return max(t.LinkSeconds, t.DiskSeconds) }

// findLimit fills in the limit of the proof of keys[i], which has its transfers.
func (p *Plan) findLimit(keys []Key, i int, f gpu.Forecast, slots int) {
	proof := &p.Proofs[i]
	switch {
	case p.RAMSuffices != nil && !*p.RAMSuffices:
		proof.Limit = LimitRAM
		return
	case p.Host.Cards == 0:
		return
	case proof.DiskSeconds > proof.LinkSeconds:
		proof.Limit = LimitDisk
	default:
		proof.Limit = LimitLink
	}
	if !cramped(f) {
		return
	}
	if vram, roomy, found := leastRoomyCard(keys, i, slots); found {
		if better := p.transfers(proof, roomy); proof.seconds() >= 1.5*better.seconds() {
			proof.Limit, proof.Relief = LimitVRAM, &Relief{vram, better.TrafficBytes}
		}
	}
}

// leastRoomyCard returns the least VRAM, in halves of a GiB, on which keys[i] is not cramped.
func leastRoomyCard(keys []Key, i, slots int) (vram int64, f gpu.Forecast, found bool) {
	const unit, most = bytesize.GiB / 2, 64
	// Each success is at a smaller size than the one before.
	_ = sort.Search(most, func(units int) bool {
		h := Host{Cards: 1, VRAM: int64(units+1) * unit}
		placements, err := h.place(keys, slots)
		if err != nil || cramped(placements[i].Forecast) {
			return false
		}
		vram, f, found = h.VRAM, placements[i].Forecast, true
		return true
	})
	return vram, f, found
}

// Explain says what the proof's limit does to it, as a clause.
func (p *Plan) Explain(proof Proof) string {
	size := bytesize.Format
	switch proof.Limit {
	case LimitRAM:
		return "there is too little RAM for the proofs in flight"
	case LimitVRAM:
		return fmt.Sprintf("the card is too small to prove this at speed: a proof moves %s, and with %s of VRAM it would move %s",
			size(proof.TrafficBytes), size(proof.Relief.VRAMBytes), size(proof.Relief.TrafficBytes))
	case LimitDisk:
		return fmt.Sprintf("a proof reads about %s from the disk, which takes %.1f s at %s, since the page cache has %s for %s of streamed points",
			size(proof.DiskReadBytes), proof.DiskSeconds, formatRate(int64(p.Host.Disk)), size(p.pageCacheAlone()), size(proof.PointBytes-proof.ResidentBytes-p.KeyCacheBytes))
	default:
		return fmt.Sprintf("the link takes %.3f s a proof, and the kernels may take longer", proof.LinkSeconds)
	}
}
