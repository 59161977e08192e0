package fake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

type key struct {
	device    *Device
	inner     backend.Key
	spec      *frontend.KeySpec
	costs     Costs
	placement backend.Placement
	release   func() // of its host memory
	freeSlots int
	runs      []*run // enqueued and not released, oldest first
	cached    int64  // resident points that another key may take over, beside placement.DeviceBytes
	unpinned  bool
	closed    atomic.Bool
}

// PlanKey implements backend.Device.
func (d *Device) PlanKey(req backend.KeyRequest) (backend.Placement, error) {
	if err := d.inject(Plan); err != nil {
		return backend.Placement{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.place(req)
}

// place needs the mutex.
func (d *Device) place(req backend.KeyRequest) (backend.Placement, error) {
	costs := d.opts.Model(req.Key)
	free := d.freeFor(costs)
	for _, k := range d.keys {
		free += k.cached
	}
	if free < costs.Workspace {
		return backend.Placement{}, fmt.Errorf("%w: %d bytes are free, of %d needed", device.ErrNoRoom, free, costs.Workspace)
	}
	resident := min(costs.Points, free-costs.Workspace)
	return backend.Placement{DeviceBytes: costs.Workspace, HostBytes: costs.Host, StreamedBytes: costs.Points - resident, MaxGroupSize: costs.Group}, nil
}

// freeFor needs the mutex.
func (d *Device) freeFor(costs Costs) int64 {
	if costs.Small {
		return d.opts.Memory - d.used
	}
	return d.opts.Memory - d.opts.Memory/64 - d.used
}

// take allocates up to the given bytes for k, at the expense of other keys' cached points if need be, and
// returns how many. It needs the mutex.
func (k *key) take(bytes int64) int64 {
	d := k.device
	for _, other := range d.keys {
		if lack := bytes - d.freeFor(k.costs); other != k && lack > 0 {
			taken := min(lack, other.cached)
			other.cached -= taken
			d.used -= taken
		}
	}
	bytes = max(0, min(bytes, d.freeFor(k.costs)))
	d.used += bytes
	d.peak = max(d.peak, d.used)
	return bytes
}

// LoadKey implements backend.Device.
func (d *Device) LoadKey(ctx context.Context, req backend.KeyRequest) (_ backend.Key, err error) {
	k := &key{device: d, costs: d.opts.Model(req.Key), spec: req.Key, release: func() {}, freeSlots: max(req.Slots, 1)}
	d.locked(func() {
		if k.placement, err = d.place(req); err == nil {
			k.take(k.placement.DeviceBytes)
			k.cached = k.take(min(k.costs.Points, d.freeFor(k.costs)))
			d.keys = append(d.keys, k)
			d.stats.Keys++
		}
	})
	if err != nil {
		return nil, err
	}
	if err := k.load(ctx, req); err != nil {
		k.free()
		return nil, err
	}
	d.locked(func() { d.stats.Loads++ })
	return k, nil
}

func (k *key) load(ctx context.Context, req backend.KeyRequest) (err error) {
	if k.costs.Host > 0 {
		release, err := req.Reserve(k.costs.Host)
		if err != nil {
			return err
		}
		k.release = release
	}
	if err := k.device.inject(Load); err != nil {
		return err
	}
	if !wait.Sleep(ctx, k.costs.Load) {
		return ctx.Err()
	}
	req.ReserveHost = nil
	k.inner, err = k.device.opts.Inner.LoadKey(ctx, req)
	return err
}

func (k *key) free() {
	k.release()
	d := k.device
	d.locked(func() {
		d.used -= k.placement.DeviceBytes + k.cached
		d.keys = slices.DeleteFunc(d.keys, func(other *key) bool { return other == k })
		d.stats.Keys--
	})
}

func (k *key) Placement() backend.Placement {
	p := k.placement
	k.device.locked(func() { p.DeviceBytes += k.cached })
	return p
}

func (k *key) SetPinned(pinned bool) error {
	d := k.device
	d.locked(func() {
		d.require(len(k.runs) == 0, "SetPinned was called while a run exists")
		if k.unpinned {
			d.stats.UnpinnedKeys--
		}
		if k.unpinned = !pinned; k.unpinned {
			d.stats.UnpinnedKeys++
		}
	})
	return nil
}

func (k *key) Close() error {
	d := k.device
	err := d.inject(CloseKey)
	d.locked(func() {
		d.require(!k.closed.Swap(true), "a key was closed twice")
		d.require(len(k.runs) == 0, "a key was closed while a run exists")
	})
	k.free()
	if err != nil {
		_ = k.inner.Close() // the injected error is the one to report
		return err
	}
	return k.inner.Close()
}

// SumBasis implements backend.BasisSummer.
func (k *key) SumBasis(_ context.Context, basis int, scalars []byte) ([]byte, error) {
	err := k.device.inject(SumBasis)
	if errors.Is(err, ErrCorrupt) {
		scalars = make([]byte, len(scalars))
	} else if err != nil {
		return nil, err
	}
	return frontend.MultiExp(context.Background(), k.spec.Curve, k.spec.Bases[basis], scalars, 0)
}
