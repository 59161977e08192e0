package devices

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
)

func TestChoice(t *testing.T) {
	noDriver, broken := errors.New("no driver"), fmt.Errorf("driver mismatch: %w", device.ErrFault)
	for name, test := range map[string]struct {
		choice   Choice
		usual    string // the build's default, if not auto
		cards    int
		listErr  error
		failOpen int // the cards below this ordinal
		want     string
		wantErr  string
	}{
		"auto with cards":               {cards: 2, want: "card0 card1 "},
		"chosen cards":                  {choice: Choice{Ordinals: []int{2, 0}}, cards: 3, want: "card2 card0 "},
		"the first that opens":          {choice: Choice{FirstOnly: true}, cards: 3, failOpen: 1, want: "card1 "},
		"cpu on request":                {choice: Choice{Backend: "cpu"}, cards: 2, want: "cpu "},
		"auto without a card":           {want: "cpu "},
		"auto without a driver":         {listErr: noDriver, want: "cpu "},
		"one card is broken":            {cards: 2, failOpen: 1, want: "card1 "},
		"all cards are broken":          {cards: 2, failOpen: 2, wantErr: "no device is in service"},
		"the driver is broken":          {listErr: broken, wantErr: "driver mismatch"},
		"cuda without a driver":         {choice: Choice{Backend: "cuda"}, listErr: noDriver, wantErr: "no driver"},
		"a CUDA build without a driver": {usual: "cuda", listErr: noDriver, wantErr: "ask for the cpu backend"},
		"a CUDA build without a card":   {usual: "cuda", wantErr: "no CUDA card"},
		"auto in a CUDA build":          {usual: "cuda", choice: Choice{Backend: "auto"}, listErr: noDriver, want: "cpu "},
		"cards without a card":          {choice: Choice{Ordinals: []int{0}}, wantErr: "no CUDA card"},
		"a card that is absent":         {choice: Choice{Ordinals: []int{5}}, cards: 2, wantErr: "no card 5"},
	} {
		d := driver{
			defaultBackend: cmp.Or(test.usual, "auto"),
			list: func() (found []device.Info, err error) {
				for i := range test.cards {
					found = append(found, device.Info{Ordinal: i})
				}
				return found, test.listErr
			},
			openCard: func(ordinal int, _ gpu.Options) (backend.Device, error) {
				if ordinal < test.failOpen {
					return nil, broken
				}
				return fake.New(fake.Options{Ordinal: ordinal}), nil
			},
		}
		var log strings.Builder
		test.choice.Logger = slog.New(slog.NewTextHandler(&log, nil))
		devices, err := d.open(test.choice)
		if test.wantErr != "" {
			require.ErrorContains(t, err, test.wantErr, name)
			continue
		}
		got := ""
		for _, dev := range devices {
			if info := dev.Info(); info.GPU {
				got += fmt.Sprint("card", info.Ordinal, " ")
			} else {
				got += "cpu "
			}
		}
		assert.Equal(t, test.want, got, name)
		assert.Equal(t, got == "cpu " && test.choice.Backend != "cpu", strings.Contains(log.String(), "using the CPU"), name)
	}
}
