package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cmd/kiln/internal/plan"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
)

func TestAHostThatWouldProveSlowlyDrawsAWarning(t *testing.T) {
	key, err := plan.Compile(fil.Circuit{Kind: fil.Snap, Size: fil.Size32GiB})
	require.NoError(t, err)
	for _, c := range []struct {
		vram, ram int64
		level     Level
		fact      string
	}{
		{7200 << 20, 64 * gib, Warning, "the card is too small"},
		{9900 << 20, 64 * gib, OK, "over the link"},
		{23 * gib, 16 * gib, Warning, "from the disk"},
		{23 * gib, 64 * gib, OK, "over the link"},
	} {
		e := &examination{config: config.Defaults()}
		e.planKey(key, plan.Host{Cards: 1, Card: gpu.PaperCard(c.vram), RAM: c.ram, InFlight: 1}, "card 0")
		require.Len(t, e.Findings, 1)
		assert.Equal(t, c.level, e.Findings[0].Level, e.Findings[0].Fact)
		assert.Contains(t, e.Findings[0].Fact, c.fact)
	}
}
