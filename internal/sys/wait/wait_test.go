package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWaitsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, late, discarded := time.Now(), errors.New("late"), make(chan time.Duration, 2)
		ctx, cancel := context.WithTimeoutCause(t.Context(), 3*time.Second, late)
		defer cancel()
		call := func(d time.Duration) (time.Duration, error) {
			return For(ctx, func() (time.Duration, error) { time.Sleep(d); return d, nil }, func(d time.Duration) { discarded <- d })
		}
		require.True(t, Sleep(ctx, time.Second))
		got, err := call(time.Second)
		require.NoError(t, err)
		require.Equal(t, time.Second, got)

		_, err = call(time.Hour)
		require.ErrorIs(t, err, late)
		require.False(t, Sleep(ctx, time.Minute))
		require.Equal(t, 3*time.Second, time.Since(start))
		require.Equal(t, time.Hour, <-discarded)
	})
}
