package hostmem

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyAKeptBufferStaysMapped(t *testing.T) {
	kept, err := Alloc(1 << 20)
	require.NoError(t, err)
	other, err := Alloc(1 << 20)
	require.NoError(t, err)
	Keep(kept[1<<19:])
	Free(other)
	Free(kept)
	// Munmap knows the slices that are mapped.
	require.Error(t, unix.Munmap(other))
	require.NoError(t, unix.Munmap(kept))
}
