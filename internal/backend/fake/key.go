package fake

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

type key struct {
	device    *Device
	inner     backend.Key
	solved    *solved.Key
	costs     Costs
	placement backend.Placement
	host      []*hostPoints
	freeSlots int
	runs      []*run // staged and not released, oldest first
	fromFile  bool
	cached    int64 // resident points that another key may take over, beside placement.DeviceBytes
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

func (d *Device) costsOf(req backend.KeyRequest) Costs {
	if req.Solved != nil {
		return d.opts.Model(&r1cs.System{Rows: 1 << req.Solved.LogDomain})
	}
	return d.opts.Model(req.System)
}

func canReread(req backend.KeyRequest) bool { return req.File != nil || req.Solved != nil }

// place needs the mutex.
func (d *Device) place(req backend.KeyRequest) (backend.Placement, error) {
	costs := d.costsOf(req)
	free := d.freeFor(costs)
	for _, k := range d.keys {
		free += k.cached
	}
	if free < costs.Workspace {
		return backend.Placement{}, fmt.Errorf("%w: %d bytes are free, of %d needed", device.ErrNoRoom, free, costs.Workspace)
	}
	resident := min(costs.Points, free-costs.Workspace)
	p := backend.Placement{DeviceBytes: costs.Workspace, StreamedBytes: costs.Points - resident, Group: costs.Group}
	if canReread(req) {
		return p, nil
	}
	host := p.StreamedBytes
	for _, points := range sharedPoints(req, p.StreamedBytes) {
		host -= points.bytes
	}
	p.DeviceBytes += resident
	p.FixedBytes, p.HostBytes, p.SharesHost = resident, max(0, host), host < p.StreamedBytes
	return p, nil
}

// freeFor needs the mutex.
func (d *Device) freeFor(costs Costs) int64 {
	if costs.Small {
		return d.opts.Memory - d.used
	}
	return d.opts.Memory - d.opts.Memory/64 - d.used
}

// take allocates up to so many bytes for k, at the expense of other keys' cached points if
// need be, and returns how many. It needs the mutex.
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

// sharedPoints returns those that a key which streams so many bytes can borrow.
func sharedPoints(req backend.KeyRequest, streamed int64) []*hostPoints {
	if streamed == 0 || len(req.Peers) == 0 {
		return nil
	}
	return req.Peers[0].(*key).host
}

// LoadKey implements backend.Device.
func (d *Device) LoadKey(ctx context.Context, req backend.KeyRequest) (_ backend.Key, err error) {
	k := &key{device: d, costs: d.costsOf(req), solved: req.Solved, fromFile: canReread(req), freeSlots: max(req.Slots, 1)}
	d.locked(func() {
		for _, peer := range req.Peers {
			d.require(!peer.(*key).closed.Load(), "a peer of a key was closed")
		}
		if k.placement, err = d.place(req); err == nil {
			k.take(k.placement.DeviceBytes)
			if k.fromFile {
				k.cached = k.take(min(k.costs.Points, d.freeFor(k.costs)))
			}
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
	req.Peers, req.ReserveHost, req.File = nil, nil, nil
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
