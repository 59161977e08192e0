package relay

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStalledQueueKeepsTheOldestInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []int
		resume, start := make(chan struct{}), time.Now()
		q := NewQueue(6, func(i int) { <-resume; got = append(got, i) })
		for i := range 5 {
			assert.Equal(t, i < 3, q.Put(i, 2))
		}
		assert.EqualValues(t, 2, q.Dropped())
		q.Settle()
		q.Settle()
		assert.Equal(t, Patience, time.Since(start))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, q.Flush(ctx), context.DeadlineExceeded)

		close(resume)
		require.NoError(t, q.Flush(t.Context()))
		q.Put(5, 6)
		q.Settle()
		assert.Equal(t, []int{0, 1, 2, 5}, got)
	})
}

func TestLogKeepsLevelsAttributesAndOneQueue(t *testing.T) {
	var text strings.Builder
	log := NewLog(slog.New(slog.NewTextHandler(&text, nil)))
	log.Debug("hidden")
	log.With("a", 1).WithGroup("g").Info("first", "b", 2)
	NewLog(log.With("c", 3)).Warn("second")
	require.NoError(t, log.Flush(t.Context()))
	assert.Regexp(t, `^\S+ level=INFO msg=first a=1 g.b=2\n\S+ level=WARN msg=second c=3\n$`, text.String())
}

func TestWriterCountsTheLinesThatItLoses(t *testing.T) {
	reader, pipe := io.Pipe()
	w := NewWriter(pipe)
	two := []byte(strings.Repeat("x", maxBytes/2-2) + "\n\n")
	for range 3 {
		n, err := w.Write(two)
		require.NoError(t, err)
		require.Len(t, two, n)
	}
	assert.EqualValues(t, 2, w.Lost(), "for want of a reader")
	require.NoError(t, reader.Close())
	require.NoError(t, w.queue.Flush(t.Context()))
	assert.EqualValues(t, 6, w.Lost(), "and to a closed pipe")
}
