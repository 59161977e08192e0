package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/device"
)

// engineFlags configure an engine in this process.
type engineFlags struct{ *config.Config }

// register adds the flags of the settings in scope.
func (f *engineFlags) register(cmd *cobra.Command, scope config.Scope) {
	f.Config = config.Defaults()
	f.AddFlags(cmd.Flags(), scope)
	if f.LogLevel = slog.LevelWarn; scope == config.Engine {
		cmd.Flag("log-level").DefValue = "warn"
	}
}

// refuseLocal refuses the flags that mean nothing when a daemon proves: the engine's, and those named.
func (f *engineFlags) refuseLocal(cmd *cobra.Command, names ...string) error {
	for _, s := range f.Settings() {
		if s.Scope >= config.Engine && s.Flag != "log-level" {
			names = append(names, s.Flag)
		}
	}
	return refuseFlags(cmd, "does not apply with --addr: the daemon's own configuration decides", names...)
}

func (f *engineFlags) validate() error {
	if len(f.Devices) > 0 && engine.Backend(f.Backend) == engine.CPU {
		return usagef("--devices lists cards, but --backend is cpu")
	}
	return nil
}

// config returns the engine's configuration, with a logger that writes to log.
func (f *engineFlags) config(log io.Writer) (engine.Config, error) {
	return f.Prover(newLogger(log, f.LogLevel)).Engine, f.validate()
}

func newLogger(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// openFirst opens one device, for work outside an engine.
func (f *engineFlags) openFirst(ctx context.Context, log io.Writer) (backend.Device, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	opened, err := devices.Open(ctx, devices.Choice{
		Backend: f.Backend, Ordinals: f.Devices, MemoryLimit: f.VRAMLimit,
		Kernels: f.KernelSet, FirstOnly: true, Logger: newLogger(log, f.LogLevel),
	})
	if err != nil {
		return nil, err
	}
	return opened[0], nil
}

func describeDevice(info device.Info) string {
	if info.GPU {
		return fmt.Sprintf("GPU %d (%s)", info.Ordinal, info.Name)
	}
	return "the " + info.Name
}
