package derive

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestTheLargestKeysFitSmallCards(t *testing.T) {
	// A card loses the CUDA context and the driver's headroom.
	const mib, notAvailable, window = 1 << 20, 768 + 256, 1 << 21
	for _, kind := range []fil.Kind{fil.PoRep, fil.Snap, fil.WindowPoSt} {
		compiled, err := circuits.Compile(fil.Circuit{Kind: kind, Size: fil.Size32GiB})
		require.NoError(t, err)
		sys := (*r1cs.Handle)(compiled).System()
		require.Equal(t, 27, sys.LogDomain())
		cut := func(vram, multiprocessors int) (shape, error) {
			d := &derivation{DeriveRequest: backend.DeriveRequest{System: sys, File: &memoryFile{}}, shape: newShape(sys, window)}
			_, err := d.cut(device.Properties{Multiprocessors: multiprocessors}, (vram-notAvailable)*mib)
			return d.shape, err
		}
		for _, c := range []struct{ vram, multiprocessors, pieces int }{{23 << 10, 170, 1}, {15 << 10, 84, 2}, {9900, 132, 4}, {7600, 84, 8}} {
			s, err := cut(c.vram, c.multiprocessors)
			require.NoError(t, err)
			assert.Equal(t, c.pieces, s.pieces, "%v in %d MiB", kind, c.vram)
			assert.LessOrEqual(t, s.regions().end.offset(0), int64(48<<30))
		}
		_, err = cut(4<<10, 20)
		require.ErrorIs(t, err, device.ErrNoRoom)
		require.Regexp(t, `needs 3\.\d GiB .* derive on a larger one`, err.Error())
	}
}

func TestGatherTakesEveryStridedPointOfALongRun(t *testing.T) {
	const first, points = 3, 2*hostChunk + 77
	key := &sampleKey{}
	key.sections[snark.H] = make([]byte, (first+points)*pointBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(key.sections[snark.H])
	for _, stride := range []int{1, 2, mostPieces} {
		var want []byte
		for i := first; i < first+points; i += stride {
			want = append(want, key.sections[snark.H][i*pointBytes:][:pointBytes]...)
		}
		d := &derivation{DeriveRequest: backend.DeriveRequest{Source: key}, pinned: make([]byte, len(want))}
		require.NoError(t, d.gather(t.Context(), snark.H, first, len(want)/pointBytes, stride))
		require.True(t, bytes.Equal(want, d.pinned), stride)
	}
}
