package devices

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
		"one card is broken":            {cards: 2, failOpen: 1, want: "failed0 card1 "},
		"a chosen card is gone":         {choice: Choice{Ordinals: []int{0, 1}}, cards: 1, want: "card0 failed1 "},
		"a card set aside is gone":      {choice: Choice{Expected: []int{1}}, cards: 1, want: "card0 failed1 "},
		"a card is skipped":             {choice: Choice{Skip: map[string]error{"bus0": broken}}, cards: 2, want: "failed0 card1 "},
		"the only card is skipped":      {choice: Choice{Skip: map[string]error{"bus0": broken}}, cards: 1, wantErr: "driver mismatch"},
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
					found = append(found, device.Info{Ordinal: i, PCIBusID: fmt.Sprint("bus", i)})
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
		devices, err := d.open(t.Context(), test.choice)
		if test.wantErr != "" {
			require.ErrorContains(t, err, test.wantErr, name)
			continue
		}
		got := ""
		for _, dev := range devices {
			if failed, ok := dev.(*Failed); ok {
				got += fmt.Sprint("failed", failed.Card.Ordinal, " ")
			} else if info := dev.Info(); info.GPU {
				got += fmt.Sprint("card", info.Ordinal, " ")
			} else {
				got += "cpu "
			}
		}
		assert.Equal(t, test.want, got, name)
		assert.Equal(t, got == "cpu " && test.choice.Backend != "cpu", strings.Contains(log.String(), "using the CPU"), name)
	}
}

func TestCardsOpenSideBySideUnderTheWatchdog(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		listing time.Duration
		opening []time.Duration
		took    time.Duration
		failed  []bool
	}{
		"healthy":          {opening: []time.Duration{time.Second, time.Second, time.Second}, took: time.Second, failed: []bool{false, false, false}},
		"one hangs":        {opening: []time.Duration{never, time.Second}, took: time.Minute, failed: []bool{true, false}},
		"all are slow":     {opening: []time.Duration{2 * time.Minute, 3 * time.Minute}, took: 3 * time.Minute, failed: []bool{false, false}},
		"all hang":         {opening: []time.Duration{never, never}, took: 5 * time.Minute},
		"the driver hangs": {listing: never, opening: []time.Duration{0}, took: 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			var cards []*fake.Device
			var found []device.Info
			for i := range test.opening {
				cards = append(cards, fake.New(fake.Options{Ordinal: i}))
				found = append(found, cards[i].Info())
			}
			d := driver{
				defaultBackend: "auto",
				list:           func() ([]device.Info, error) { time.Sleep(test.listing); return found, nil },
				openCard: func(i int, _ gpu.Options) (backend.Device, error) {
					time.Sleep(test.opening[i])
					return cards[i], nil
				},
			}
			start := time.Now()
			devices, err := d.open(t.Context(), Choice{})
			assert.Equal(t, test.took, time.Since(start), name)
			assert.Equal(t, test.failed == nil, errors.Is(err, ErrNone), name)
			var failed []bool
			for i, dev := range devices {
				_, isFailed := dev.(*Failed)
				failed = append(failed, isFailed)
				assert.Equal(t, found[i], dev.Info(), name)
				assert.NoError(t, dev.Close())
			}
			assert.Equal(t, test.failed, failed, name)
			time.Sleep(2 * never)
			for _, card := range cards {
				assert.True(t, test.listing > 0 || card.Check() == nil, "%s: a card that opens late is closed", name)
			}
		})
	}
}
