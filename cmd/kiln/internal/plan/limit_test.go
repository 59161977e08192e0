package plan

import (
	"cmp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/snark"
)

const mib = 1 << 20

var compiled sync.Map // of a kind's Key

func keyOf32GiB(t *testing.T, kind fil.Kind, form snark.Form) Key {
	found, ok := compiled.Load(kind)
	if !ok {
		key, err := Compile(fil.Circuit{Kind: kind, Size: fil.Size32GiB})
		require.NoError(t, err)
		found, _ = compiled.LoadOrStore(kind, key)
	}
	key := found.(Key)
	key.Form = form
	return key
}

// planSeals is by default for one card, with four proofs in flight.
func planSeals(t *testing.T, h Host) (*Plan, Proof) {
	h.Cards, h.InFlight = max(1, h.Cards), cmp.Or(h.InFlight, 4)
	p, err := Make(h, *config.Defaults(), keyOf32GiB(t, fil.PoRep, snark.Derived))
	require.NoError(t, err)
	return p, p.Proofs[0]
}

func TestTheDisksTimeIsNearThatOfProofsThatLeaveThePageCacheToTheSystem(t *testing.T) {
	// In seconds, from a Hopper card with the consumer kernels, 16 GiB of RAM and the key on a disk of 1.9 GB/s.
	for vram, measured := range map[int64]float64{23: 13.5, 11: 26.5} {
		// Those proofs shared no pass. No fixed part is kept for two cards, so plan for a proof on each of two,
		// with a page cache of 14 GiB.
		two, _ := planSeals(t, Host{Cards: 2, InFlight: 2, VRAM: vram * gib})
		_, proof := planSeals(t, Host{Cards: 2, InFlight: 2, VRAM: vram * gib, RAM: 14*gib + two.RAM.Most, Disk: 1.9e9})
		assert.InEpsilon(t, measured, proof.DiskSeconds, 0.25, vram)
		assert.Equal(t, LimitDisk, proof.Limit)
	}
}

func TestTheDiskIsSparedWhatThePageCacheKeeps(t *testing.T) {
	reads := func(cards int, ram int64) (bytes, kept int64) {
		p, proof := planSeals(t, Host{Cards: cards, InFlight: cards, VRAM: 11 * gib, RAM: ram * gib})
		return proof.DiskReadBytes, *p.PageCacheLeftBytes * 7 / 8
	}
	p, proof := planSeals(t, Host{InFlight: 1, VRAM: 11 * gib})
	assert.Zero(t, proof.DiskReadBytes, "without a size of RAM")
	bytes, _ := reads(1, 64)
	assert.Zero(t, bytes)
	bytes, kept := reads(1, 32)
	assert.InEpsilon(t, p.PageCacheBytes-kept, bytes, 0.05, "H and some bits stay")
	bytes, kept = reads(1, 8)
	assert.InDelta(t, proof.FileBytes-10*kept, bytes, 10, "part of H stays, for ten partitions")

	bytes, _ = reads(2, 32)
	assert.InEpsilon(t, p.PageCacheBytes-4*gib, bytes, 0.05, "H is read once, but for the part that is pinned")
	bytes, _ = reads(2, 8)
	assert.Equal(t, proof.FileBytes, bytes, "H is read for each partition")
}

func TestThePlanNamesTheLimit(t *testing.T) {
	for _, c := range []struct {
		host  Host
		limit Limit
		text  string
	}{
		{Host{VRAM: 7500 * mib, RAM: 16 * gib}, LimitVRAM, `limited by VRAM: .* moves [34]\d\d(\.\d)? GiB, and with 8 GiB of VRAM it would move 1\d\d`},
		{Host{VRAM: 11 * gib, RAM: 64 * gib}, LimitLink, `limited by kernels or link`},
		{Host{VRAM: 23 * gib, RAM: 16 * gib}, LimitDisk, `limited by the disk: .* at 2 GB/s`},
		{Host{VRAM: 23 * gib, RAM: 16 * gib, Disk: 7e9, Link: links["pcie3x4"]}, LimitLink, `limited by kernels or link`},
		{Host{VRAM: 23 * gib, RAM: gib}, LimitRAM, `limited by RAM`},
	} {
		p, proof := planSeals(t, c.host)
		var text strings.Builder
		require.NoError(t, p.WriteText(&text))
		assert.Equal(t, c.limit, proof.Limit, c.host)
		assert.Regexp(t, c.text, text.String())
	}

	_, small := planSeals(t, Host{VRAM: 7500 * mib})
	require.NotNil(t, small.Relief)
	_, relieved := planSeals(t, Host{VRAM: small.Relief.VRAMBytes})
	assert.Equal(t, small.Relief.TrafficBytes, relieved.TrafficBytes)
	assert.Equal(t, LimitLink, relieved.Limit)
}

func TestAllProofsInFlightButOneShareAPass(t *testing.T) {
	traffic := func(cards, inFlight int) int64 {
		_, proof := planSeals(t, Host{Cards: cards, InFlight: inFlight, VRAM: 23 * gib})
		return proof.FileBytes // H is resident.
	}
	alone := traffic(1, 1)
	for inFlight, sharing := range map[int]int64{2: 1, 3: 2, 4: 3, 5: 4, 20: 4} {
		assert.Equal(t, alone/sharing, traffic(1, inFlight), inFlight)
		assert.Equal(t, alone/sharing, traffic(2, 2*inFlight), inFlight)
	}
}

func TestAllProofsInFlightShareAPassOverASlowDisk(t *testing.T) {
	// In GiB a proof, as the part disk of scripts/measure.sh gave them on two disks. The plan's reads are a
	// rougher estimate than its traffic.
	for _, measured := range []struct {
		host                          Host
		traffic, reads, readsAccuracy float64
	}{
		{Host{VRAM: 23 * gib, RAM: 16 * gib, Disk: 3.8e9}, 8.7, 5.5, 0.15},
		{Host{VRAM: 11 * gib, RAM: 16 * gib, Disk: 3.8e9}, 108.1, 8.7, 0.15},
		{Host{VRAM: 23 * gib, RAM: 16 * gib, Disk: 1.5e9}, 8.7, 5.5, 0.15},
		{Host{VRAM: 11 * gib, RAM: 16 * gib, Disk: 1.5e9}, 108.1, 9.3, 0.18},
	} {
		_, proof := planSeals(t, measured.host)
		assert.InEpsilon(t, measured.traffic*gib, proof.TrafficBytes, 0.05, "%+v", measured)
		assert.InEpsilon(t, measured.reads*gib, proof.DiskReadBytes, measured.readsAccuracy, "%+v", measured)
	}
}

func TestAPassStartsAgainOnlyIfAnotherProofCanJoin(t *testing.T) {
	for _, inFlight := range []int{1, 20} {
		_, fast := planSeals(t, Host{InFlight: inFlight, VRAM: 23 * gib})
		_, slow := planSeals(t, Host{InFlight: inFlight, VRAM: 23 * gib, RAM: 16 * gib, Disk: 500e6})
		assert.Equal(t, fast.TrafficBytes, slow.TrafficBytes, inFlight)
	}
}
