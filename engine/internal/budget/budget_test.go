package budget

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAClaimWaitsForBuffersAndHoldsNewOnesBack(t *testing.T) {
	b := New(160) // with a reserve of 10
	require.Zero(t, b.TakeBuffer(100, false))
	require.EqualValues(t, 10, b.TakeBuffer(60, false))
	require.ErrorIs(t, b.Check(101, 50, 0), ErrExceeded)
	require.ErrorIs(t, b.Check(100, 50, 1), ErrExceeded)
	require.NoError(t, b.Check(100, 50, 0))

	b.Request(100)
	require.EqualValues(t, 50, b.Shortfall())
	require.EqualValues(t, -40, b.Left())
	require.False(t, b.Grant(100))
	require.Positive(t, b.TakeBuffer(1, false))
	require.Zero(t, b.TakeBuffer(10, true))
	b.FreeBuffer(100)
	require.True(t, b.Grant(100))
	b.FreeKey(30)
	keys, buffers, peak := b.Usage()
	require.Equal(t, [3]int64{70, 10, 110}, [3]int64{keys, buffers, peak})
	b.Request(5)
	b.Cancel(5)
	require.EqualValues(t, 80, b.Left())
}
