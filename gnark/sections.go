package gnark

import (
	"encoding/binary"
	"errors"

	"github.com/ronanh/intcomp"
)

// gnark decodes the levels, the instructions and the calldata of a system's file on goroutines of its own,
// where a panic ends the process, and allocates or loops by whatever lengths it finds. So they are tried here first.

var errSection = errors.New("the lengths in one of its sections disagree")

// checkSections takes what follows the header. It may panic on damage.
func (h *systemHeader) checkSections(sections []byte) error {
	next := func(length uint64) (section []byte) {
		section, sections = sections[:length:length], sections[length:]
		return section
	}
	levels, instructions, calldata := next(h.Levels), next(h.Instructions), next(h.Calldata)
	if binary.LittleEndian.Uint64(calldata) > uint64(len(calldata)) { // A word takes a byte or more.
		return errSection
	}
	count, levels := binary.LittleEndian.Uint64(levels), levels[8:]
	for range count {
		if packed32.take(&levels) < 0 {
			return errSection
		}
	}
	length := packed32.take(&instructions)
	if length < 0 || packed32.take(&instructions) != length || packed32.take(&instructions) != length || packed64.take(&instructions) != length {
		return errSection
	}
	return nil
}

// A packing is intcomp's form of a vector of W: blocks, and then one word that decoding ignores.
type packing[W uint32 | uint64] struct {
	// header returns the numbers of a block's values and words.
	header func(block []W) (values, words int)
	// A block of under minPacked values has them as varints. A longer one takes a word or more for that many.
	minPacked             int
	fromVarints, fromBits func(block, values []W) (rest, more []W)
}

var (
	packed32 = packing[uint32]{
		func(block []uint32) (int, int) { return int(block[0]), int(block[1]) },
		intcomp.BitPackingBlockSize32, intcomp.UncompressDeltaVarByteUint32, intcomp.UncompressDeltaBinPackUint32,
	}
	packed64 = packing[uint64]{
		func(block []uint64) (int, int) { return int(uint32(block[0])), int(block[0] >> 32) },
		intcomp.BitPackingBlockSize64, intcomp.UncompressDeltaVarByteUint64, intcomp.UncompressDeltaBinPackUint64,
	}
)

// take decodes the vector at the start of a section, and returns its length, or -1 if it is damaged.
func (p packing[W]) take(section *[]byte) (length int) {
	size, rest := binary.Size(W(0)), (*section)[8:]
	count := binary.LittleEndian.Uint64(*section)
	if count > uint64(len(rest)/size) {
		return -1
	}
	blocks := make([]W, count)
	if _, err := binary.Decode(rest, binary.LittleEndian, blocks); err != nil {
		return -1
	}
	*section = rest[len(blocks)*size:]
	for blocks = blocks[:max(1, count)-1]; len(blocks) > 0; {
		values, words := p.header(blocks)
		if words < 1 || words > len(blocks) || values > words*p.minPacked {
			return -1
		}
		decode := p.fromBits
		if values < p.minPacked {
			decode = p.fromVarints
		}
		if left, decoded := decode(blocks[:words:words], nil); len(left) > 0 || len(decoded) != values {
			return -1
		}
		blocks, length = blocks[words:], length+values
	}
	return length
}
