// Package devices holds the one rule by which kiln chooses between cards and the
// CPU.
package devices

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// ErrNone means that no device can be used. It also matches device.ErrFault.
var ErrNone = fmt.Errorf("%w: no device is in service", device.ErrFault)

// A Choice says which devices to open. The zero value is every card, or the CPU
// in a build without CUDA.
type Choice struct {
	Backend  string // auto, cuda or cpu; the default is DefaultBackend
	Ordinals []int  // if set, the cards to use
	// Expected are cards that a setting names. Without Ordinals, any that is absent is listed as Failed.
	Expected []int
	// Skip has, by PCI bus id, why a card is not to be opened.
	Skip map[string]error
	// Watchdog is how long cards that have opened wait for the rest. The default is a minute.
	Watchdog    time.Duration
	MemoryLimit int64 // for each card; zero is what is free
	// KeyCache is the pinned host memory, shared by all cards, that caches the streamed
	// points of key files. If BudgetLeft is set, the cache is automatic instead; see gpu.NewAutomaticHost.
	KeyCache   int64
	BudgetLeft func() int64
	Kernels    string // one of device.KernelSets, or empty
	FirstOnly  bool   // stop at the first card that opens, and list none as Failed
	// Logger, if set, is told of a card that is left out, and why "auto" chose the CPU.
	Logger *slog.Logger
}

// Open returns at least one device that works. With "auto" it takes the CPU only when there is no card at
// all: a prover that turns a hundred times slower after a driver upgrade would silently miss its deadlines.
func Open(ctx context.Context, choice Choice) ([]backend.Device, error) {
	return driver{gpu.Devices, gpu.Open, DefaultBackend}.open(ctx, choice)
}

// A driver finds and opens cards.
type driver struct {
	list           func() ([]device.Info, error)
	openCard       func(ordinal int, options gpu.Options) (backend.Device, error)
	defaultBackend string
}

func (c *Choice) validate() error {
	if !slices.Contains([]string{"", "auto", "cuda", "cpu"}, c.Backend) {
		return fmt.Errorf("unknown backend %q; use auto, cuda or cpu", c.Backend)
	}
	if c.Backend == "cpu" && len(c.Ordinals) > 0 {
		return errors.New("cards are listed, but the backend is cpu; drop one or the other")
	}
	for i, ordinal := range c.Ordinals {
		if slices.Contains(c.Ordinals[:i], ordinal) {
			return fmt.Errorf("card %d is listed twice", ordinal)
		}
	}
	return device.CheckKernelSet(c.Kernels)
}

func (d driver) open(ctx context.Context, choice Choice) ([]backend.Device, error) {
	if err := choice.validate(); err != nil {
		return nil, err
	}
	if choice.Backend = cmp.Or(choice.Backend, d.defaultBackend); choice.Backend == "cpu" {
		return []backend.Device{cpu.Open()}, nil
	}
	choice.Logger = cmp.Or(choice.Logger, slog.New(slog.DiscardHandler))
	choice.Watchdog = cmp.Or(choice.Watchdog, time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, firstOpenFactor*choice.Watchdog, stalled(firstOpenFactor*choice.Watchdog))
	defer cancel()
	found, err := wait.For(ctx, d.list, nil)
	if err == nil && len(found) == 0 {
		err = errors.New("no CUDA card was found")
	}
	switch {
	case err == nil:
		return d.openCards(ctx, choice, found)
	case choice.Backend == "cuda" && len(choice.Ordinals) == 0:
		return nil, fmt.Errorf("%w: %w; to work without a card, ask for the cpu backend", ErrNone, err)
	case len(choice.Ordinals) > 0 || errors.Is(err, device.ErrFault):
		return nil, fmt.Errorf("%w: %w", ErrNone, err)
	}
	choice.Logger.Warn("using the CPU", "reason", err.Error())
	return []backend.Device{cpu.Open()}, nil
}
