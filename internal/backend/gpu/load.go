package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// A load reads the whole key once. The card decodes and checks every point, and keeps those
// that it has allocations for.
type load struct {
	*key
	request       backend.KeyRequest
	transient     *device.Scope // of what only the load needs
	joined        bool          // the key is among the card's, and must be closed
	circuitMemory device.Ptr
	uploader      *uploader
	done          int64
}

// errNeedsLarge means that a small key does not fit whole unless it evicts points of large ones.
var errNeedsLarge = errors.New("the reserve is too small")

func (d *cudaDevice) LoadKey(ctx context.Context, req backend.KeyRequest) (backend.Key, error) {
	k, err := d.fitKey(req)
	if err == nil {
		err = k.planMSMs(d.card)
	}
	if err == nil {
		err = d.testCurve(ctx, k.curve)
	}
	if err != nil {
		return nil, err
	}
	l := &load{key: k, request: req, transient: d.memory.NewScope()}
	if err = l.join(); err == nil {
		err = l.read(ctx)
	}
	l.transient.Free()
	if err != nil {
		if l.joined {
			err = errors.Join(err, k.Close())
		}
		return nil, err
	}
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	k.loading = false
	d.keysChanged()
	k.scheduleIdleCopying()
	return k, nil
}

// join places the key and takes its VRAM. A small key makes a large partition pause only if
// tuning.reserve cannot hold it.
func (l *load) join() error {
	if l.small {
		if err := l.allocate(false); !errors.Is(err, errNeedsLarge) {
			return err
		}
	}
	l.device.large.inUse.Lock()
	defer l.device.large.inUse.Unlock()
	return l.allocate(true)
}

func (l *load) allocate(hasLarge bool) error {
	d, k := l.device, l.key
	if k.small {
		d.small.inUse.Lock()
		defer d.small.inUse.Unlock()
	}
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	p, err := d.place(k, hasLarge)
	if !hasLarge && (err != nil || p.partial) {
		return errNeedsLarge
	}
	if err != nil {
		return err
	}
	p.evict()
	defer d.keysChanged()
	k.growth = k.workspace.growth(k.needs)
	if err := k.workspace.join(k.needs); err != nil {
		return d.classify(err)
	}
	d.keys, l.joined = slices.Insert(d.keys, 0, k), true
	k.results = make(chan []byte, max(1, l.request.Slots))
	for range cap(k.results) {
		k.results <- k.scope.Host(2 * device.ResultBytes)
	}
	k.bases.open(k.scope)
	l.circuitMemory = k.scope.Alloc(k.circuitBytes)
	l.uploader = newUploader(d, l.transient, k.needs, l.transient.Alloc(uploaderBytes(k.needs)))
	if err := cmp.Or(k.scope.Err(), l.transient.Err()); err != nil {
		return d.classify(err)
	}
	return d.classify(k.resize(p))
}

func (l *load) read(ctx context.Context) error {
	k, d, stream := l.key, l.device, l.uploader.decodeStream
	k.circuit = k.uploadCircuit(d.card, stream, l.circuitMemory)
	if err := cmp.Or(k.fillMatrices(stream), stream.Sync()); err != nil {
		return d.classify(err)
	}
	reader, err := l.request.OpenPoints(ctx, d)
	if err != nil {
		return err
	}
	k.file = &pointFile{reader, d.host.open(reader.Identity()), semaphore.NewWeighted(d.tuning.readsOfFile())}
	var throttled func() bool
	switch {
	case reader.Identity() == "":
	case !l.request.Urgent:
		throttled = func() bool { return d.host.urgentLoads.Load()+d.host.urgentRuns.Load() > 0 }
	default:
		d.host.urgentLoads.Add(1)
		defer d.host.urgentLoads.Add(-1)
	}
	for query := range k.wide {
		wide, bits, end := &k.wide[query], &k.bits[query], k.points(query)
		if k.spec.Encoding == frontend.Native { // It has been checked, so only what stays on the card is read.
			end = wide.heldRange().End
			l.progress(wide.bytes - wide.held)
		}
		t := k.newTransfer(query, 0, end)
		t.wide, t.bits, t.arrived, t.throttled = wide.heldRange(), bits.heldRange(), l.progress, throttled
		if err := l.uploader.run(ctx, t, nil, ctx.Err); err != nil {
			return err
		}
		wide.filled, bits.filled = t.wide.End, t.bits.End
	}
	return nil
}

func (l *load) progress(bytes int) {
	if l.done += int64(bytes); l.request.Progress != nil {
		l.request.Progress(l.done, int64(l.pointBytes()))
	}
}
