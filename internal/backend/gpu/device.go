// Package gpu proves partitions on an NVIDIA card. Package backend defines the words run, query, wide,
// pass, group and slot.
//
// A key's circuit stays on the card (circuit.go). Its points are cached there as far as they fit
// (shape.go, allocation.go, placement.go), and the rest are streamed from their source for each proof
// (feed.go, transfer.go, uploader.go, host.go, keycache.go, autocache.go, pagecache.go). A run computes in
// a workspace that keys share (workspace.go, parts.go), as a list of short steps between which it can be
// preempted (run.go, schedule.go, progress.go). The points of bit variables are summed meanwhile, on a
// second stream (group.go, pass.go, regroup.go).
//
// Where a comment says that a function needs a lock, the caller must hold that lock.
package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu/derive"
	"github.com/kilnzk/kiln/internal/device"
)

// contextBytes is what the driver takes for a process before any allocation. It
// counts against a memory limit, so that the limit holds as nvidia-smi sees it.
const contextBytes = 768 << 20

type cudaDevice struct {
	card   device.Card
	info   device.Info
	tuning tuning
	memory *device.Memory
	scope  *device.Scope
	// tuningFor returns the tuning for another amount of VRAM. It is nil if the tuning is fixed.
	tuningFor func(vram int) tuning

	host         *Host
	stopWatching func()

	// The streams belong to whichever run is computing. Passes run on side, so that their
	// transfers hide behind the work on main.
	main, side device.Stream
	// passes counts those that have ended, and regroups those that started again for more jobs.
	passes   atomic.Uint64
	regroups atomic.Int64

	// placementMu is held from the choice of a placement until it is allocated. It guards keys, which
	// ends with the one that ran last.
	placementMu  lock
	keys         []*key
	small, large workspace
	// testedBN254 says that those kernels have passed their self-test. placementMu guards it too.
	testedBN254 bool
}

// Devices lists the cards. Its error wraps device.ErrFault if there is a driver
// but it does not work, and cuda.ErrUnavailable if there is nothing to use.
func Devices() ([]device.Info, error) {
	cards, err := findCards()
	var infos []device.Info
	for _, card := range cards {
		infos = append(infos, describe(card, 0))
	}
	return infos, err
}

// Options say how to use a card.
type Options struct {
	// MemoryLimit is the most that kiln will use of it, the CUDA context included. Zero
	// allows whatever is free when a key is loaded.
	MemoryLimit int64
	// Kernels is one of device.KernelSets, or empty for the default.
	Kernels string
	// Host is shared with other cards. By default the card has its own, without a cache.
	Host *Host
}

// Open readies a card.
func Open(ordinal int, options Options) (backend.Device, error) {
	cards, err := findCards()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= len(cards) {
		return nil, fmt.Errorf("there is no GPU %d; the cards are numbered 0 to %d", ordinal, len(cards)-1)
	}
	return OpenCard(cards[ordinal], options)
}

// OpenCard is Open for a card that the caller has found.
func OpenCard(card device.Card, options Options) (backend.Device, error) {
	card, err := pickKernels(card, options)
	if err != nil {
		return nil, err
	}
	d, err := openCard(card, options.MemoryLimit, options.Host, defaultTuning)
	if err != nil {
		return nil, err
	}
	d.tuneToVRAM()
	return d, nil
}

func (d *cudaDevice) tuneToVRAM() {
	available, _ := d.memory.Available() // A card that fails has none, and its next call says why.
	d.tuningFor = d.tuning.within
	d.tuning = d.tuningFor(available)
}

func openCard(card device.Card, memoryLimit int64, host *Host, tuning tuning) (*cudaDevice, error) {
	d := &cudaDevice{card: card, info: describe(card, memoryLimit), host: cmp.Or(host, NewHost(0)), tuning: tuning}
	if err := card.Open(); err != nil {
		return nil, d.classify(err)
	}
	d.info.Kernels, d.memory = card.Properties().Tuning.String(), memoryWithin(card, memoryLimit)
	d.scope = d.memory.NewScope()
	d.main, d.side = d.scope.Stream(false), d.scope.Stream(true)
	d.small.init(d)
	d.large.init(d)
	if err := d.scope.Err(); err != nil {
		d.scope.Free()
		return nil, d.classify(err)
	}
	d.stopWatching = d.host.watch(d)
	return d, nil
}

// memoryWithin returns the VRAM that a limit leaves after the CUDA context's. Zero is no limit.
func memoryWithin(card device.Card, limit int64) *device.Memory {
	if limit > 0 {
		limit = max(1, limit-contextBytes)
	}
	return device.NewMemory(card, int(limit))
}

// CardOf returns the card of a device that Open returned.
func CardOf(dev backend.Device) device.Card { return dev.(*cudaDevice).card }

func findCards() ([]device.Card, error) {
	devices, err := cuda.Devices()
	if err != nil && !errors.Is(err, cuda.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", device.ErrFault, err)
	}
	var cards []device.Card
	for _, dev := range devices {
		cards = append(cards, (*device.Handle[device.Card])(dev).Inner())
	}
	return cards, err
}

func describe(card device.Card, memoryLimit int64) device.Info {
	p := card.Properties()
	if memoryLimit <= 0 || memoryLimit > p.TotalMemory {
		memoryLimit = p.TotalMemory
	}
	return device.Info{GPU: true, Ordinal: p.Ordinal, Name: p.Name, PCIBusID: p.PCIBusID, TotalMemory: p.TotalMemory, MemoryLimit: memoryLimit}
}

func (d *cudaDevice) classify(err error) error { return device.Classify(d.card, err) }

func (d *cudaDevice) Info() device.Info { return d.info }

func (d *cudaDevice) Memory() (used, peak int64) {
	now, most := d.memory.Usage()
	return int64(now), int64(most)
}

func (d *cudaDevice) Pin(buf []byte) error {
	err := d.card.Pin(buf)
	if err == nil {
		return nil
	}
	if fault := d.Probe(); fault != nil {
		return fault
	}
	d.host.pinRefused()
	return err
}

func (d *cudaDevice) Unpin(buf []byte) error { return d.classify(d.card.Unpin(buf)) }

func (d *cudaDevice) Stalled() time.Duration { return d.card.Monitor().Stalled() }

func (d *cudaDevice) Probe() error {
	_, err := d.card.FreeMemory()
	return d.classify(err)
}

// Derive makes the device a backend.Deriver.
func (d *cudaDevice) Derive(ctx context.Context, req backend.DeriveRequest) error {
	return derive.Run(ctx, d.card, d.memory, d.tuning.deriveWindow, req)
}

func (d *cudaDevice) Close() error {
	d.stopWatching()
	d.host.trim(d)
	d.scope.Free()
	return nil
}
