package cpu

import (
	"context"
	"fmt"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A multiplier runs each call on the caller's goroutine.
type multiplier struct {
	g1 fixedBase[fp.Element, *fp.Element]
	g2 fixedBase[bls12381.E2, *bls12381.E2]
}

func newMultiplier() *multiplier {
	_, _, g1, g2 := bls12381.Generators()
	var m multiplier
	m.g1.generator, m.g2.generator = affine[fp.Element](g1), affine[bls12381.E2](g2)
	return &m
}

func (m *multiplier) Multiply(section snark.Section, scalars []fr.Element, dst []byte) error {
	if len(dst) != len(scalars)*section.PointBytes() {
		return fmt.Errorf("cpu: %d bytes for %d points of section %s", len(dst), len(scalars), section)
	}
	if section == snark.B2 {
		m.g2.multiply(scalars, func(i int, p *affine[bls12381.E2]) {
			snark.EncodeG2(dst[i*snark.G2Bytes:], (*bls12381.G2Affine)(p))
		})
	} else {
		m.g1.multiply(scalars, func(i int, p *affine[fp.Element]) {
			snark.EncodeG1(dst[i*snark.G1Bytes:], (*bls12381.G1Affine)(p))
		})
	}
	return nil
}

func (m *multiplier) Close() error { return nil }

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

// multiply passes each scalar's index and product to emit.
func (f *fixedBase[F, P]) multiply(scalars []fr.Element, emit func(int, *affine[F])) {
	table, width := f.tableFor(len(scalars))
	size := min(additionBatch, len(scalars))
	a := adder[F, P]{pending: make([]addition[F], 0, size)}
	sums, terms, digits := make([]affine[F], size), make([]affine[F], size), make([]int32, size*len(table))
	for first := 0; first < len(scalars); first += size {
		n := min(size, len(scalars)-first)
		for i := range n {
			signedDigits(digits[i:], size, &scalars[first+i], width)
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
		for i := range n {
			emit(first+i, &sums[i])
		}
	}
}

// signedDigits writes x's digits, each in (−2^(width−1), 2^(width−1)], to every
// stride-th element of dst, the lowest first.
func signedDigits(dst []int32, stride int, x *fr.Element, width int) {
	limbs := x.Bits()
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
