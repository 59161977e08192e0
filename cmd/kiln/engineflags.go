package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// deviceFlags choose what computes.
type deviceFlags struct {
	backend   backendName
	devices   []int
	vramLimit bytesize.Size
	kernelSet string
}

func (f *deviceFlags) register(cmd *cobra.Command) {
	f.backend = backendName(engine.DefaultBackend)
	flags := cmd.Flags()
	flags.Var(&f.backend, "backend", "cuda, cpu, or auto, which takes the CPU if there is no card")
	flags.IntSliceVar(&f.devices, "devices", nil, "CUDA `ordinals` of the cards to use, such as 0,2 (default all)")
	flags.Var(&f.vramLimit, "vram-limit", "most memory to use on each card, such as 16GiB (default what is free)")
	flags.StringVar(&f.kernelSet, "kernel-set", device.KernelSets[0], "`name` of the cards' kernels: auto, consumer, tensor or words")
}

func (f *deviceFlags) validate() error {
	if err := device.CheckKernelSet(f.kernelSet); err != nil {
		return usagef("--kernel-set: %v", err)
	}
	if len(f.devices) > 0 && engine.Backend(f.backend) == engine.CPU {
		return usagef("--devices lists cards, but --backend is cpu")
	}
	for i, ordinal := range f.devices {
		if ordinal < 0 || slices.Contains(f.devices[:i], ordinal) {
			return usagef("--devices: card %d is negative or listed twice", ordinal)
		}
	}
	return nil
}

// engineFlags configure an engine in this process.
type engineFlags struct {
	deviceFlags
	memoryBudget     bytesize.Size
	keyCache         bytesize.Size
	workersPerDevice uint16
	synthesisWorkers uint16
	plainKeys        bool
	logLevel         logLevel
}

func (f *engineFlags) register(cmd *cobra.Command) {
	f.deviceFlags.register(cmd)
	f.logLevel.Level = slog.LevelWarn
	flags := cmd.Flags()
	flags.Var(&f.memoryBudget, "memory-budget", "most host memory for witnesses and keys (default from RAM and the cgroup limit)")
	flags.Var(&f.keyCache, "key-cache", "part of the memory budget that caches, pinned, the points streamed from key files (default none)")
	flags.Uint16Var(&f.workersPerDevice, "workers-per-device", 0, "`number` of partitions that a card holds at once (default 2)")
	flags.Uint16Var(&f.synthesisWorkers, "synthesis-workers", 0, "`number` of witnesses computed at once (default one more than the cards)")
	flags.BoolVar(&f.plainKeys, "plain-keys", false, "prove with keys as .params files hold them, never with their faster derived form")
	flags.Var(&f.logLevel, "log-level", "debug, info, warn or error")
}

// config returns the engine's configuration, with a logger that writes to log.
func (f *engineFlags) config(log io.Writer) (engine.Config, error) {
	return engine.Config{
		Logger:           newLogger(log, f.logLevel.Level),
		Backend:          engine.Backend(f.backend),
		Devices:          f.devices,
		VRAMLimit:        int64(f.vramLimit),
		Kernels:          f.kernelSet,
		MemoryBudget:     int64(f.memoryBudget),
		KeyCache:         int64(f.keyCache),
		PlainKeys:        f.plainKeys,
		WorkersPerDevice: int(f.workersPerDevice),
		SynthesisWorkers: int(f.synthesisWorkers),
	}, f.validate()
}

type backendName engine.Backend

func (b *backendName) Set(text string) error {
	name := engine.Backend(strings.ToLower(text))
	if name != engine.Auto && name != engine.CUDA && name != engine.CPU {
		return errors.New("use auto, cuda or cpu")
	}
	*b = backendName(name)
	return nil
}

func (b *backendName) String() string { return string(*b) }
func (*backendName) Type() string     { return "name" }

func newLogger(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// logLevel is a flag's value: debug, info, warn or error.
type logLevel struct{ slog.Level }

func (l *logLevel) Set(text string) error { return l.UnmarshalText([]byte(text)) }
func (l *logLevel) String() string        { return strings.ToLower(l.Level.String()) }
func (*logLevel) Type() string            { return "level" }

// openFirst opens one device, for work outside an engine.
func (f *deviceFlags) openFirst(log io.Writer) (backend.Device, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	opened, err := devices.Open(devices.Choice{
		Backend: string(f.backend), Ordinals: f.devices, MemoryLimit: int64(f.vramLimit),
		Kernels: f.kernelSet, FirstOnly: true, Logger: newLogger(log, slog.LevelWarn),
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
