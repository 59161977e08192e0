package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestTheKeyCacheSavesCopyingWhereRAMIsSpare(t *testing.T) {
	for ram, want := range map[int64]int64{0: 0, 16: 0, 64: 8, 128: 16} {
		p, proof := planSeals(t, Host{VRAM: 11 * gib, RAM: ram * gib})
		var text strings.Builder
		require.NoError(t, p.WriteText(&text))
		assert.Equal(t, want*gib, p.KeyCacheBytes, ram)
		assert.Equal(t, want > 0, strings.Contains(text.String(), "Key cache"), ram)
		assert.Equal(t, want > 0, proof.CopiedBytes < proof.FileBytes*2/3, ram)
	}
	_, proof := planSeals(t, Host{VRAM: 11 * gib, RAM: 512 * gib})
	assert.Zero(t, proof.CopiedBytes)
	p, _ := planSeals(t, Host{VRAM: 140 * gib, RAM: 512 * gib})
	assert.Zero(t, p.KeyCacheBytes, "nothing is streamed")

	for setting, want := range map[int64]int64{engine.NoKeyCache: 0, 20 * gib: 20 * gib} {
		settings := config.Defaults()
		settings.KeyCache = setting
		p, err := Make(Host{Cards: 1, VRAM: 11 * gib, RAM: 128 * gib, InFlight: 4}, *settings, keyOf32GiB(t, fil.PoRep, snark.Derived))
		require.NoError(t, err)
		assert.Equal(t, want, p.KeyCacheBytes)
	}
}
