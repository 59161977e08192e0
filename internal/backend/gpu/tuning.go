package gpu

import (
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// tuning holds the sizes that trade memory for speed. Tests shrink them, to take
// small circuits down the paths of large ones.
type tuning struct {
	// smallLogSize is the largest domain that runs in the small workspace.
	smallLogSize int
	// reserve is the VRAM that large keys leave for small ones.
	reserve int
	// hugeWitness is backend.HugeWitness, except in tests.
	hugeWitness int
	// mappedRows bounds the rows of one step, if the witness is read from host memory.
	mappedRows int
	// wideChunkBytes and bitChunkBytes bound a streamed chunk of an MSM's points, and of the
	// points of bits.
	wideChunkBytes, bitChunkBytes int
	// partChunkBytes bounds the first of those for a key in parts, whose ring has memory of its own.
	// No part is smaller than minPartBytes, as the MSMs need that much.
	partChunkBytes, minPartBytes int
	// vram is what kiln may allocate on the card. Zero puts no key in parts.
	vram int
	// A key with minGroupedBits bit variables or more has its runs grouped: up to maxGrouped of them, as
	// far as their bitmaps for one chunk fit in groupBytes. A window of a pass sums up to windowSubsets.
	minGroupedBits, maxGrouped, groupBytes, windowSubsets int
	// pieceBytes is the size of one read of a key. A transfer has up to `reads` of them under
	// way, and `uploads` more on their way through the card.
	pieceBytes, reads, uploads int
	// minBasis is the number of points from which a card sums a basis faster than the host.
	minBasis int
	// Copies of H are made once the card has been idle for idleBeforeCopying, and in copyStepsInRun
	// steps by each run after a key's first runsBeforeCopying. Zero turns either way off.
	idleBeforeCopying                 time.Duration
	copyStepsInRun, runsBeforeCopying int
	// tableBits is the window of the table from which keys are made.
	tableBits int
	// deriveWindow is the number of points that enter or leave a derivation at a time.
	deriveWindow int
}

var defaultTuning = tuning{
	smallLogSize:      backend.SmallLogDomain,
	reserve:           512 << 20,
	hugeWitness:       backend.HugeWitness,
	mappedRows:        1 << 21,
	wideChunkBytes:    96 << 23,
	bitChunkBytes:     96 << 20,
	partChunkBytes:    96 * 3 << 20,
	minPartBytes:      1 << 30,
	minGroupedBits:    1 << 22,
	maxGrouped:        48,
	groupBytes:        64 << 20,
	windowSubsets:     16,
	pieceBytes:        96 << 16,
	reads:             16,
	uploads:           6,
	minBasis:          1 << 10,
	idleBeforeCopying: 200 * time.Millisecond,
	copyStepsInRun:    32,
	runsBeforeCopying: 16,
	tableBits:         15,
	deriveWindow:      1 << 21,
}

// roomyBytes is the VRAM that holds a whole seal key, and has some to spare. Below crampedBytes, that
// key's sparse arrays barely fit.
const roomyBytes, crampedBytes = 56 << 30, 8 << 30

// within returns the tuning for a card that has the given VRAM for kiln. From roomyBytes on, a pass
// reads nothing from the host. It then has one wider window, for two seal proofs, and larger chunks.
func (t tuning) within(vram int) tuning {
	if t.vram = vram; vram >= roomyBytes {
		t.maxGrouped, t.windowSubsets, t.bitChunkBytes = device.MaxSubsets, device.MaxSubsets, 4*t.bitChunkBytes
	} else if vram < crampedBytes {
		t.bitChunkBytes /= 2
	}
	return t
}

// readsOfFile bounds the reads of one key that are under way, those of interrupted transfers included.
func (t *tuning) readsOfFile() int64 { return int64(3 * t.reads) }
