package timeline

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSetsAgreeWithABitmap(t *testing.T) {
	const horizon = 60
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(longest int) Interval {
		start := random.IntN(horizon)
		return Interval{time.Duration(start), time.Duration(min(horizon, start+random.IntN(longest)))}
	}
	paint := func(intervals []Interval) (bits uint64) {
		for _, i := range intervals {
			bits |= 1<<i.End - 1<<i.Start
		}
		return bits
	}
	for range 2000 {
		intervals := make([]Interval, random.IntN(10))
		for i := range intervals {
			intervals[i] = draw(12)
		}
		want, window := paint(intervals), draw(horizon)
		s := union(intervals)
		require.Equal(t, want, paint(s))
		for i := 1; i < len(s); i++ {
			require.Less(t, s[i-1].End, s[i].Start)
		}
		covered, rest := s.split(window)
		require.Equal(t, paint([]Interval{window})&want, paint(covered))
		require.Equal(t, paint([]Interval{window})&^want, paint(rest))
		require.Equal(t, window.Duration(), covered.total()+rest.total())
	}
}
