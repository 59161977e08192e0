package fake

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

type key struct {
	device    *Device
	inner     backend.Key
	costs     Costs
	placement backend.Placement
	host      []*hostPoints
	freeSlots int
	runs      []*run // staged and not released, oldest first
	unpinned  bool
	closed    atomic.Bool
}

// hostPoints are streamed points, which the copies of a key share.
type hostPoints struct {
	bytes   int64
	release func()
	refs    atomic.Int32
}

// PlanKey implements backend.Device.
func (d *Device) PlanKey(req backend.KeyRequest) (backend.Placement, error) {
	if err := d.opts.Inject(Plan); err != nil {
		return backend.Placement{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.place(req)
}

// place needs the mutex.
func (d *Device) place(req backend.KeyRequest) (backend.Placement, error) {
	costs, free := d.opts.Model(req.System), d.opts.Memory-d.used
	if !costs.Small {
		free -= d.opts.Memory / 64
	}
	if free < costs.Workspace {
		return backend.Placement{}, fmt.Errorf("%w: %d bytes are free, of %d needed", device.ErrNoRoom, free, costs.Workspace)
	}
	streamed := max(0, costs.Workspace+costs.Points-free)
	host := streamed
	for _, points := range sharedPoints(req, streamed) {
		host -= points.bytes
	}
	return backend.Placement{
		DeviceBytes: costs.Workspace + costs.Points - streamed, StreamedBytes: streamed, HostBytes: max(0, host), SharesHost: host < streamed,
	}, nil
}

// sharedPoints returns those that a key which streams so many bytes can borrow.
func sharedPoints(req backend.KeyRequest, streamed int64) []*hostPoints {
	if streamed == 0 || len(req.Peers) == 0 {
		return nil
	}
	return req.Peers[0].(*key).host
}

// LoadKey implements backend.Device.
func (d *Device) LoadKey(ctx context.Context, req backend.KeyRequest) (_ backend.Key, err error) {
	k := &key{device: d, costs: d.opts.Model(req.System), freeSlots: max(req.Slots, 1)}
	d.locked(func() {
		for _, peer := range req.Peers {
			d.require(!peer.(*key).closed.Load(), "a peer of a key was closed")
		}
		if k.placement, err = d.place(req); err == nil {
			d.used += k.placement.DeviceBytes
			d.peak = max(d.peak, d.used)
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
	for _, points := range sharedPoints(req, k.placement.StreamedBytes) {
		points.refs.Add(1)
		k.host = append(k.host, points)
	}
	if k.placement.HostBytes > 0 && req.ReserveHost != nil {
		points := &hostPoints{bytes: k.placement.HostBytes}
		if points.release, err = req.ReserveHost(points.bytes); err != nil {
			return err
		}
		points.refs.Add(1)
		k.host = append(k.host, points)
	}
	if err := k.device.opts.Inject(Load); err != nil {
		return err
	}
	if err := sleep(ctx, k.costs.Load); err != nil {
		return err
	}
	req.Peers, req.ReserveHost = nil, nil
	k.inner, err = k.device.opts.Inner.LoadKey(ctx, req)
	return err
}

func (k *key) free() {
	for _, points := range k.host {
		if points.refs.Add(-1) == 0 {
			points.release()
		}
	}
	d := k.device
	d.locked(func() {
		d.used -= k.placement.DeviceBytes
		d.stats.Keys--
	})
}

func (k *key) Placement() backend.Placement { return k.placement }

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
	err := d.opts.Inject(CloseKey)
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
