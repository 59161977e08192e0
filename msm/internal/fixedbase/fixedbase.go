// Package fixedbase multiplies one point by many scalars on the CPU, with a table and no doublings.
package fixedbase

import (
	"context"
	"sync"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// scalar is a pointer to an element of either curve's Fr.
type scalar[S any] interface {
	*S
	Bits() [4]uint64
}

// New returns a function that sets dst[i] to scalars[i] times a point of odd order, whose
// coordinates are of type F.
func New[F, S any, A ~struct{ X, Y F }, P field[F], PS scalar[S]](generator A) func(dst []A, scalars []S) {
	f := &fixedBase[F, P]{generator: affine[F](generator)}
	return func(dst []A, scalars []S) {
		f.multiply(device.Values[affine[F]](device.Bytes(dst[:len(scalars)])), func(i int) [4]uint64 { return PS(&scalars[i]).Bits() })
	}
}

// additionBatch additions share an inversion, and their operands stay in cache.
const additionBatch = 512

// A fixedBase multiplies one point by many scalars, with one addition for each
// signed digit.
type fixedBase[F any, P field[F]] struct {
	generator affine[F]

	mu    sync.Mutex
	seen  int // scalars so far
	width int // of a digit, in bits
	// table[k][d-1] is d·2^(k·width) times the generator, for d up to 2^(width-1).
	table [][]affine[F]
}

// windows returns the number of digits. They span at least 256 bits and a scalar
// is below 2^255, so the top one leaves no carry.
func windows(width int) int { return (256 + width - 1) / width }

// tableFor returns a table for n more scalars. The total is not known ahead, so the
// digits are widened once the scalars seen so far would have repaid building the larger
// table. At 16 bits it takes 48 MiB for G1.
func (f *fixedBase[F, P]) tableFor(n int) (table [][]affine[F], width int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen += n
	additions := func(width int) int { return windows(width) * (f.seen + 1<<(width-1)) }
	best := 5
	for _, width := range []int{8, 12, 16} {
		if additions(width) < additions(best) {
			best = width
		}
	}
	if best > f.width {
		f.width, f.table = best, f.build(best)
	}
	return f.table, f.width
}

func (f *fixedBase[F, P]) build(width int) [][]affine[F] {
	table := make([][]affine[F], windows(width))
	var a adder[F, P]
	base := f.generator
	for k := range table {
		table[k] = make([]affine[F], 1<<(width-1))
		table[k][0] = base
		for range width {
			half := base
			a.add(&base, &half, false)
			a.flush()
		}
	}
	_ = parallel.Chunks(context.Background(), len(table), 1, func(k, _ int) error { // it cannot fail
		var a adder[F, P]
		row := table[k]
		for n := 1; n < len(row); n *= 2 { // the first n multiples, plus the nth, are the next n
			for i := range n {
				row[n+i] = row[i]
				if a.add(&row[n+i], &row[n-1], false); i%additionBatch == additionBatch-1 {
					a.flush()
				}
			}
			a.flush()
		}
		return nil
	})
	return table
}

// multiply sets each point to the generator times the integer that has those limbs.
func (f *fixedBase[F, P]) multiply(dst []affine[F], limbs func(i int) [4]uint64) {
	table, width := f.tableFor(len(dst))
	size := min(additionBatch, len(dst))
	a := adder[F, P]{pending: make([]addition[F], 0, size)}
	terms, digits := make([]affine[F], size), make([]int32, size*len(table))
	for first := 0; first < len(dst); first += size {
		n := min(size, len(dst)-first)
		sums := dst[first:][:n]
		for i := range n {
			signedDigits(digits[i:], size, limbs(first+i), width)
		}
		clear(sums)
		for k, row := range table {
			// The loads have a loop of their own, so that their cache misses overlap.
			window := digits[k*size:][:n]
			for i, d := range window {
				terms[i] = row[max(d, -d, 1)-1]
			}
			for i, d := range window {
				if d != 0 {
					a.add(&sums[i], &terms[i], d < 0)
				}
			}
			a.flush()
		}
	}
}

// signedDigits writes an integer's digits, each in (−2^(width−1), 2^(width−1)], to every
// stride-th element of dst, the lowest first.
func signedDigits(dst []int32, stride int, limbs [4]uint64, width int) {
	var carry int32
	for k := range windows(width) {
		limb, shift := k*width/64, k*width%64
		window := limbs[limb] >> shift
		if limb+1 < len(limbs) {
			window |= limbs[limb+1] << (64 - shift)
		}
		d := int32(window&(1<<width-1)) + carry
		carry = (1<<(width-1) - d) >> 31 & 1
		dst[k*stride] = d - carry<<width
	}
}
