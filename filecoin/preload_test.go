package filecoin_test

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/testhook"
)

func TestAWarmUpFailsOnlyIfNoCardMakesItsProof(t *testing.T) {
	model := func(*frontend.KeySpec) fake.Costs { return fake.Costs{Workspace: 9 << 30} }
	good, display := fake.Options{Memory: 24 << 30}, fake.Options{Memory: 8 << 30}
	failing := fake.Options{Memory: 24 << 30, Inject: func(op fake.Op) error { return map[fake.Op]error{fake.Batch: device.ErrFault}[op] }}
	for name, test := range map[string]struct {
		cards []fake.Options
		want  error
	}{
		"beside a display card":    {cards: []fake.Options{good, display}},
		"beside a card that fails": {cards: []fake.Options{good, failing}},
		"neither can":              {[]fake.Options{display, failing}, engine.ErrDeviceFault},
	} {
		var cards []backend.Device
		for i, options := range test.cards {
			options.Ordinal, options.Model = i, model
			cards = append(cards, fake.New(options))
		}
		var log bytes.Buffer
		ctx := testhook.With(t.Context(), &testhook.Hooks{Devices: cards, SkipSelfTest: true})
		p, err := filecoin.New(ctx, filecoin.Config{InsecureDevelopmentKeys: true, Engine: engine.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}})
		require.NoError(t, err)
		info, err := p.Preload(ctx, filecoin.WindowPoSt, 2048)
		require.NoError(t, p.Close())
		require.ErrorIs(t, err, test.want, name)
		if test.want == nil {
			assert.True(t, info.Insecure, name)
			assert.Regexp(t, `made no proof in the warm-up.* device=1`, log.String(), name)
		}
	}
}
