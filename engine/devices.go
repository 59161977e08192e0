package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
)

// A driver finds and opens cards.
type driver struct {
	list     func() ([]backend.Info, error)
	openCard func(ordinal int, memoryLimit int64) (backend.Device, error)
}

func systemDriver() driver {
	return driver{list: func() ([]backend.Info, error) { return nil, errors.New("this build has no CUDA backend") }}
}

// open returns the devices that cfg asks for. It takes the CPU unasked only when
// there is no card at all: a prover that turns a hundred times slower after a
// driver upgrade misses its deadlines without a word.
func (d driver) open(cfg *Config) ([]backend.Device, error) {
	if cfg.Backend == CPU {
		return []backend.Device{cpu.Open()}, nil
	}
	found, err := d.list()
	if err == nil && len(found) == 0 {
		err = errors.New("no CUDA card was found")
	}
	switch {
	case err == nil:
		return d.openCards(cfg, found)
	case cfg.Backend == CUDA || len(cfg.Devices) > 0 || errors.Is(err, backend.ErrFault):
		return nil, classify(ErrNoDevice, err)
	}
	cfg.Logger.Warn("proving on the CPU", "reason", err.Error())
	return []backend.Device{cpu.Open()}, nil
}

func (d driver) openCards(cfg *Config, found []backend.Info) ([]backend.Device, error) {
	var ordinals []int
	for _, info := range found {
		ordinals = append(ordinals, info.Ordinal)
	}
	for _, ordinal := range cfg.Devices {
		if !slices.Contains(ordinals, ordinal) {
			return nil, fmt.Errorf("there is no card %d; this machine has %v", ordinal, ordinals)
		}
	}
	if len(cfg.Devices) > 0 {
		ordinals = cfg.Devices
	}
	var devices []backend.Device
	var failures error
	for _, ordinal := range ordinals {
		device, err := d.openCard(ordinal, cfg.VRAMLimit)
		if err != nil {
			cfg.Logger.Error("cannot open a card", "device", ordinal, "error", err)
			failures = errors.Join(failures, fmt.Errorf("card %d: %w", ordinal, err))
			continue
		}
		devices = append(devices, device)
	}
	if len(devices) == 0 {
		return nil, classify(ErrNoDevice, failures)
	}
	return devices, nil
}
