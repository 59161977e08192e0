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

// multiplier returns a function that multiplies base by scalars, of which there will be about so
// many. It tabulates every digit's multiple in every window, so a product needs no doublings. gnark's
// Setup spends most of its time on those.
func multiplier[J, E, A any, PJ jacobian[J, A], PA affine[J, A], PE element[E]](base A, expected int) func([]E) []A {
	width := 4 // divides a word
	for width < 16 && expected > 1<<(2*width) {
		width *= 2
	}
	table := make([][]A, 256/width) // table[w][d] = d · 2^(w·width) · base
	forEach(len(table), 1, func(w int) {
		var multiple J
		PJ(&multiple).AddMixed(&base)
		for range w * width {
			PJ(&multiple).DoubleAssign()
		}
		row := make([]A, 1<<width)
		PA(&row[1]).FromJacobian(&multiple)
		for d := 2; d < len(row); d++ {
			PA(&row[d]).FromJacobian(PJ(&multiple).AddMixed(&row[1]))
		}
		table[w] = row
	})
	return func(scalars []E) []A {
		points := make([]A, len(scalars))
		forEach(len(scalars), 1<<10, func(i int) {
			var sum J
			words := PE(&scalars[i]).Bits()
			for w, row := range table {
				PJ(&sum).AddMixed(&row[words[w*width/64]>>(w*width%64)&(1<<width-1)])
			}
			PA(&points[i]).FromJacobian(&sum)
		})
		return points
	}
}

func forEach(n, chunk int, do func(i int)) {
	_ = parallel.Chunks(context.Background(), n, chunk, func(first, end int) error { // cannot fail
		for i := first; i < end; i++ {
			do(i)
		}
		return nil
	})
}
