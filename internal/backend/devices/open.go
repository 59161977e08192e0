package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// firstOpenFactor multiplies the watchdog's time until the first card has opened. Giving up before that
// gains nothing, and the driver may be compiling the kernels for a new architecture.
const firstOpenFactor = 5

// A Failed stands for a card that is absent or did not open. It has only Info and Close.
type Failed struct {
	backend.Device
	Card device.Info
	Err  error
}

// Info implements backend.Device.
func (f *Failed) Info() device.Info { return f.Card }

// Close implements backend.Device.
func (f *Failed) Close() error { return nil }

func stalled(limit time.Duration) error {
	return fmt.Errorf("%w: the driver gave no answer for %v", device.ErrFault, limit)
}

// candidates lists the cards to open. Those that already have an Err are skipped.
func (c *Choice) candidates(found []device.Info) (cards []*Failed) {
	var present []int
	for _, info := range found {
		present = append(present, info.Ordinal)
	}
	ordinals := c.Ordinals
	if len(ordinals) == 0 {
		ordinals = slices.Compact(slices.Sorted(slices.Values(slices.Concat(present, c.Expected))))
	}
	for _, ordinal := range ordinals {
		if i := slices.Index(present, ordinal); i >= 0 {
			cards = append(cards, &Failed{Card: found[i], Err: c.Skip[found[i].PCIBusID]})
		} else {
			cards = append(cards, &Failed{Card: device.Info{GPU: true, Ordinal: ordinal}, Err: fmt.Errorf("there is no card %d; this machine has %v", ordinal, present)})
		}
	}
	return cards
}

func (c *Choice) newHost() *gpu.Host {
	if c.BudgetLeft != nil {
		return gpu.NewAutomaticHost(c.BudgetLeft)
	}
	return gpu.NewHost(c.KeyCache)
}

func (d driver) openCards(ctx context.Context, choice Choice, found []device.Info) ([]backend.Device, error) {
	cards, started := choice.candidates(found), time.Now()
	options := gpu.Options{MemoryLimit: choice.MemoryLimit, Kernels: choice.Kernels, Host: choice.newHost()}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	startTimeout := sync.OnceFunc(func() {
		// Cards that compile their kernels side by side end at about the same time.
		limit := max(choice.Watchdog, 2*time.Since(started))
		timer := time.AfterFunc(limit-time.Since(started), func() { giveUp(stalled(limit)) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	})
	devices := make([]backend.Device, len(cards))
	var opening sync.WaitGroup
	for i, card := range cards {
		opening.Go(func() {
			if card.Err == nil {
				open := func() (backend.Device, error) { return d.openCard(card.Card.Ordinal, options) }
				devices[i], card.Err = wait.For(ctx, open, func(late backend.Device) { _ = late.Close() })
			}
			if card.Err == nil {
				startTimeout()
				return
			}
			devices[i] = card
			choice.Logger.Error("cannot open a card", "device", card.Card.Ordinal, "error", card.Err)
		})
		if choice.FirstOnly {
			if opening.Wait(); card.Err == nil {
				return devices[i : i+1], nil
			}
		}
	}
	opening.Wait()
	var failures error
	for _, card := range cards {
		if card.Err == nil {
			return devices, nil
		}
		failures = errors.Join(failures, fmt.Errorf("card %d: %w", card.Card.Ordinal, card.Err))
	}
	return nil, fmt.Errorf("%w: %w", ErrNone, failures)
}
