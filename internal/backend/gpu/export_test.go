package gpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// SmallKeyReserve holds one small key under testTuning.
const SmallKeyReserve = 1300 << 10

// OpenShrunk opens a card with the tests' sizes, and so much memory beside the reserve.
func OpenShrunk(t *testing.T, card device.Card, limit int, host *Host) backend.Device {
	tuning := testTuning
	tuning.reserve = SmallKeyReserve
	d, err := openCard(card, int64(contextBytes+limit+tuning.reserve), host, tuning)
	require.NoError(t, err)
	return d
}

// PutInParts has a card make the quotient in parts of so many rows, for every large key that has more.
func PutInParts(card backend.Device, rows int) {
	t := &card.(*cudaDevice).tuning
	t.vram, t.minPartBytes = 1, rows*device.ScalarBytes
}

// Regroups returns how many of a card's passes have started again for more jobs.
func Regroups(card backend.Device) int64 { return card.(*cudaDevice).regroups.Load() }

var LeastVRAM = leastVRAM
