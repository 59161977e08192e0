package gpu

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExtractedSelectionsMatchABitByBitWalk(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func() uint64 {
		return []uint64{0, ^uint64(0), random.Uint64(), random.Uint64() | random.Uint64(), ^uint64(0) << random.IntN(64)}[random.IntN(5)]
	}
	for range 200 {
		var w bitWriter
		var want []bool
		for range random.IntN(8) {
			value, mask := word(), word()
			w.extract(value, mask)
			for bit := range 64 {
				if mask>>bit&1 == 1 {
					want = append(want, value>>bit&1 == 1)
				}
			}
		}
		s, ranks := w.selection(), map[bool]int{}
		require.Len(t, s, selectionBytes(len(want))/8)
		for item, member := range want {
			require.Equal(t, item, s.item(ranks[member], member))
			ranks[member]++
		}
	}
}
