package parallel

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChunksVisitEveryIndexOnce(t *testing.T) {
	for _, n := range []int{0, 1, 6, 7, 8, 100} {
		visits := make([]int, n)
		require.NoError(t, Chunks(t.Context(), n, 7, func(first, end int) error {
			for i := first; i < end; i++ {
				visits[i]++
			}
			return nil
		}))
		require.Equal(t, slices.Repeat([]int{1}, n), visits)
	}
}

func TestChunksStopAtAnErrorAndWhenCancelled(t *testing.T) {
	failure := errors.New("failure")
	var calls atomic.Int64
	fail := func(_, _ int) error { calls.Add(1); return failure }
	require.Equal(t, failure, Chunks(t.Context(), 1<<20, 1, fail))
	require.LessOrEqual(t, int(calls.Load()), runtime.GOMAXPROCS(0))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.Equal(t, context.Canceled, Chunks(ctx, 10, 1, fail))
}

func TestEachGoesOnAfterAFailure(t *testing.T) {
	want := make([]error, 100)
	want[0], want[99] = errors.New("first"), errors.New("last")
	results, err := Each(t.Context(), len(want), func(i int) error { return want[i] })
	require.NoError(t, err)
	require.Equal(t, want, results)
}
