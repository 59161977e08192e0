package gpu

import (
	"math/bits"
	"sort"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A selection is a subset of numbered items, with the rank of each member, in
// the kernels' layout. It has a word for the item after the last.
type selection []selectionWord

type selectionWord struct{ mask, before uint32 }

func selectionBytes(items int) int { return (items/32 + 1) * 8 }

// newSelection takes its members from word(i), for every 64 items.
func newSelection(items int, word func(i int) uint64) selection {
	s := make(selection, items/32+1)
	before := uint32(0)
	for i := range s {
		var mask uint32
		if left := items - 32*i; left > 0 {
			mask = uint32(word(i/2)>>(i%2*32)) & uint32(uint64(1)<<min(left, 32)-1)
		}
		s[i] = selectionWord{mask, before}
		before += uint32(bits.OnesCount32(mask))
	}
	return s
}

// item returns the index of the member with the given rank or, if member is false, of the non-member with
// that rank.
func (s selection) item(rank int, member bool) int {
	before := func(word int) int {
		if member {
			return int(s[word].before)
		}
		return 32*word - int(s[word].before)
	}
	word := sort.Search(len(s), func(i int) bool { return before(i) > rank }) - 1
	mask := s[word].mask
	if !member {
		mask = ^mask
	}
	for range rank - before(word) {
		mask &= mask - 1
	}
	return 32*word + bits.TrailingZeros32(mask)
}

// A bitWriter builds a bitmap from its first bit on.
type bitWriter struct {
	words r1cs.Bitmap
	count int
}

// write appends the low n bits of value, whose other bits must be zero.
func (w *bitWriter) write(value uint64, n int) {
	used := w.count % 64
	if used > 0 {
		w.words[len(w.words)-1] |= value << used
	}
	w.count += n
	if w.count > 64*len(w.words) {
		w.words = append(w.words, value>>((64-used)%64))
	}
}

// extract appends the bits of value at which mask is set, taking adjacent ones together.
func (w *bitWriter) extract(value, mask uint64) {
	if picked := value & mask; picked == 0 || picked == mask {
		n := bits.OnesCount64(mask)
		w.write(min(picked, 1)*(1<<n-1), n)
		return
	}
	for mask != 0 {
		start := bits.TrailingZeros64(mask)
		n := bits.TrailingZeros64(^(mask >> start))
		run := uint64(1)<<n - 1
		w.write(value>>start&run, n)
		mask &^= run << start
	}
}

func (w *bitWriter) selection() selection {
	return newSelection(w.count, func(i int) uint64 { return w.words[i] })
}
