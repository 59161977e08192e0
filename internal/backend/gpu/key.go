package gpu

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

type key struct {
	*shape
	device    *cudaDevice
	workspace *workspace
	scope     *device.Scope
	circuit   *circuit
	// file has all the points. The card holds them only as a cache.
	file *pointFile
	// results has a run's host buffers for each slot.
	results chan []byte
	// hostRows holds rows that the host has evaluated for a card that lacks the matrices. The workspace's
	// inUse guards it.
	hostRows []byte
	enqueued enqueuedRuns
	copies   copies
	report   atomic.Pointer[backend.Placement]

	// placementMu guards these. growth is what the key added to its workspace.
	loading bool
	growth  int
}

// fitKey is newKey for a card on which other processes may have taken or freed VRAM since it was opened.
// A key keeps its shape until it is closed, so it takes that for a smaller card only if it must.
func (d *cudaDevice) fitKey(req backend.KeyRequest) (*key, error) {
	if d.tuningFor == nil {
		return d.newKey(req)
	}
	d.placementMu.Lock()
	available, err := d.memory.Available()
	used, _ := d.memory.Usage()
	d.placementMu.Unlock()
	if err != nil {
		return nil, d.classify(err)
	}
	vram := available + used
	k, err := d.newKeyWith(d.tuningFor(max(vram, d.tuning.vram)), req)
	if err != nil || vram >= d.tuning.vram {
		return k, err
	}
	d.placementMu.Lock()
	_, err = d.place(k, true)
	d.placementMu.Unlock()
	if errors.Is(err, device.ErrNoRoom) {
		return d.newKeyWith(d.tuningFor(vram), req)
	}
	return k, err
}

func (d *cudaDevice) newKey(req backend.KeyRequest) (*key, error) { return d.newKeyWith(d.tuning, req) }

func (d *cudaDevice) newKeyWith(t tuning, req backend.KeyRequest) (*key, error) {
	s, err := newShape(d.card, &t, req)
	if err != nil {
		return nil, err
	}
	k := &key{shape: s, device: d, workspace: &d.large, scope: d.memory.NewScope(), loading: true}
	if s.small {
		k.workspace = &d.small
	}
	return k, nil
}

// heldBytes needs placementMu.
func (k *key) heldBytes() (bytes int) {
	for _, b := range k.allocations {
		bytes += b.held
	}
	return bytes + k.copies.held
}

func (k *key) Placement() backend.Placement {
	report := *k.report.Load()
	report.CachedBytes, report.Settling = k.file.cache.bytes.Load(), k.copies.pending.Load()
	if err := k.device.host.pinError.Load(); err != nil {
		report.PinError = *err
	}
	return report
}

func (k *key) SetPinned(pinned bool) error { return k.device.host.setPinned(k.device, pinned) }

func (k *key) Close() error {
	k.leave()
	if k.file == nil {
		return nil
	}
	k.device.host.close(k.device, k.file.cache)
	return k.file.Close()
}

// diskIsWanted reports whether this key reads from a file while an urgent key is being loaded from one.
func (k *key) diskIsWanted() bool {
	return k.device.host.urgentLoads.Load() > 0 && k.file.cache.identity != ""
}

// leave frees the key's VRAM.
func (k *key) leave() {
	d, ws := k.device, k.workspace
	ws.inUse.Lock()
	defer ws.inUse.Unlock()
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	ws.forgetWorkOf(k)
	for _, b := range k.allocations {
		k.drop(b)
	}
	k.closeCopies()
	k.scope.Free()
	ws.leave()
	d.keys = slices.DeleteFunc(d.keys, func(other *key) bool { return other == k })
	d.keysChanged()
}

// keysChanged makes the next run in each workspace redistribute the VRAM. It needs placementMu.
func (d *cudaDevice) keysChanged() {
	d.small.activeKey.Store(nil)
	d.large.activeKey.Store(nil)
	d.publish()
}
