package cuda_test

import (
	"testing"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

const gib = 1 << 30

// hugeBuffer returns memory that no single call can pin, and the offset of an address in it that
// is a multiple of 1 GiB. Its pages are not touched.
func hugeBuffer(t *testing.T) (buf []byte, seam int) {
	t.Helper()
	if testing.Short() {
		t.Skip("it pins 3 GiB, and compute-sanitizer reports refusals as errors")
	}
	buf, err := hostmem.Alloc(3 * gib)
	require.NoError(t, err)
	t.Cleanup(func() { hostmem.Free(buf) })
	return buf, 2*gib - int(uintptr(unsafe.Pointer(&buf[0]))%gib)
}

func TestAHugePinnedBufferServesAsOne(t *testing.T) {
	b := devicetest.NewBench(t)
	buf, seam := hugeBuffer(t)
	require.NoError(t, b.Card.Pin(buf))
	defer func() { require.NoError(t, b.Card.Unpin(buf)) }()

	pair, across := devicetest.Scalars(1, 2), buf[seam-fr.Bytes:seam+fr.Bytes]
	b.Download(across, devicetest.Put(b, pair))
	require.NoError(t, b.Sync())
	require.Equal(t, device.Bytes(pair), across)
	require.Equal(t, across, devicetest.Get[byte](b, devicetest.Put(b, across), len(across)))

	mapped, err := b.Card.Mapped(buf)
	require.NoError(t, err)
	results := b.Alloc(6 * fr.Bytes)
	b.ProbeField(device.BLS12381, device.Fr, results, mapped.Add(seam-fr.Bytes), 1)
	require.Equal(t, *new(fr.Element).Add(&pair[0], &pair[1]), devicetest.Get[fr.Element](b, results, 1)[0])
}

func TestARefusedPinLeavesNothingPinned(t *testing.T) {
	card := devicetest.Card(t)
	buf, seam := hugeBuffer(t)
	require.NoError(t, card.Pin(buf[seam:][:1<<20]))
	require.Error(t, card.Pin(buf), "a part is pinned already")
	require.NoError(t, card.Unpin(buf[seam:][:1<<20]))
	require.NoError(t, card.Pin(buf))
	require.NoError(t, card.Unpin(buf))
}

func TestMemoryThatCannotBeUnpinnedKeepsItsAddresses(t *testing.T) {
	if testing.Short() {
		t.Skip("compute-sanitizer reports the refusal as an error")
	}
	card := devicetest.Card(t)
	buf, err := hostmem.Alloc(1 << 20)
	require.NoError(t, err)
	require.Error(t, card.Unpin(buf), "it was never pinned")
	hostmem.Free(buf)
	require.NoError(t, unix.Madvise(buf, unix.MADV_NORMAL))
}
