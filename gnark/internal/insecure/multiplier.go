package insecure

import (
	"context"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

type (
	jacobian[J, A any] interface {
		*J
		AddMixed(a *A) *J
		DoubleAssign() *J
	}
	affine[J, A any] interface {
		*A
		FromJacobian(p *J) *A
	}
)

// oneByOne converts points of a group for which gnark-crypto has no batch conversion.
func oneByOne[J, A any, PA affine[J, A]](points []J) []A {
	converted := make([]A, len(points))
	for i := range points {
		PA(&converted[i]).FromJacobian(&points[i])
	}
	return converted
}

// multiplier returns a function that multiplies base by scalars, of which there will be about so
// many. It tabulates every digit's multiple in every window, so a product needs no doublings. gnark's
// Setup spends most of its time on those.
func multiplier[E, J, A any, PE element[E], PJ jacobian[J, A]](base A, toAffine func([]J) []A, expected int) func([]E) []A {
	width := 4 // divides a word
	for width < 16 && expected > 1<<(2*width) {
		width *= 2
	}
	table := make([][]A, 256/width) // table[w][d] = d · 2^(w·width) · base
	inChunks(len(table), 1, func(w, _ int) {
		row := make([]J, 1<<width)
		PJ(&row[1]).AddMixed(&base)
		for range w * width {
			PJ(&row[1]).DoubleAssign()
		}
		unit := toAffine(row[1:2])[0]
		for d := 2; d < len(row); d++ {
			row[d] = row[d-1]
			PJ(&row[d]).AddMixed(&unit)
		}
		table[w] = toAffine(row)
	})
	return func(scalars []E) []A {
		points := make([]A, len(scalars))
		inChunks(len(scalars), 1<<12, func(first, end int) {
			sums, terms := make([]J, end-first), make([]A, len(table))
			for i := range sums {
				// Fetching the terms first lets their cache misses overlap.
				words := PE(&scalars[first+i]).Bits()
				for w, row := range table {
					terms[w] = row[words[w*width/64]>>(w*width%64)&(1<<width-1)]
				}
				for w := range terms {
					PJ(&sums[i]).AddMixed(&terms[w])
				}
			}
			copy(points[first:], toAffine(sums))
		})
		return points
	}
}

func inChunks(n, size int, do func(first, end int)) {
	_ = parallel.Chunks(context.Background(), n, size, func(first, end int) error { // cannot fail
		do(first, end)
		return nil
	})
}
