package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// A load reads the whole key once. The card decodes and checks every point, and keeps those
// that it has blocks for.
type load struct {
	*key
	request       backend.KeyRequest
	transient     *device.Scope // of what only the load needs
	joined        bool          // the key is among the card's, and must be closed
	circuitMemory device.Ptr
	uploader      *uploader
	done          int64
}

// errNeedsLarge means that a small key does not fit whole unless large ones give VRAM up.
var errNeedsLarge = errors.New("the reserve is too small")

func (d *cudaDevice) LoadKey(ctx context.Context, req backend.KeyRequest) (backend.Key, error) {
	k, err := d.newKey(req)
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
	d.placing.Lock()
	defer d.placing.Unlock()
	k.loading = false
	d.keysChanged()
	return k, nil
}

// join places the key and takes its VRAM. A small key waits for a large partition only if the
// reserve cannot hold it.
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
	d.placing.Lock()
	defer d.placing.Unlock()
	p, err := d.place(k, hasLarge)
	if !hasLarge && (err != nil || p.short || !k.fromFile && !k.isFixed()) {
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
	l.circuitMemory = k.scope.Alloc(k.circuitBytes)
	l.uploader = newUploader(d, l.transient, k.needs, l.transient.Alloc(uploaderBytes(k.needs)))
	if err := cmp.Or(k.scope.Err(), l.transient.Err()); err != nil {
		return d.classify(err)
	}
	return d.classify(k.resize(p))
}

func (l *load) read(ctx context.Context) error {
	k, stream := l.key, l.uploader.decodes
	if k.solved != nil {
		k.circuit = uploadSolved(k.device.card, stream, l.circuitMemory, k.solved)
	} else {
		k.circuit = uploadCircuit(stream, l.circuitMemory, k.sys, k.form)
	}
	if err := stream.Sync(); err != nil {
		return k.device.classify(err)
	}
	file, err := l.open(ctx)
	if err != nil {
		return err
	}
	if k.isFixed() {
		defer func() { _ = file.close() }() // It was only read.
	} else {
		k.file = file
	}
	for section := range snark.Sections {
		wide, bits := &k.wide[section], &k.bits[section]
		end := k.points(section)
		if k.solved != nil { // It has been checked, so only what stays on the card is read.
			end = wide.heldRange().End
			l.progress(wide.bytes - wide.held)
		}
		t := k.newTransfer(file, section, 0, end)
		t.wide, t.bits, t.arrived = wide.heldRange(), bits.heldRange(), l.progress
		if err := l.uploader.run(ctx, t, nil, ctx.Err); err != nil {
			return err
		}
		wide.filled, bits.filled = t.wide.End, t.bits.End
	}
	return nil
}

// open returns what the load reads.
func (l *load) open(ctx context.Context) (*pointFile, error) {
	d, req := l.device, l.request
	switch {
	case l.solved != nil:
		return d.newPointFile(solvedSource{l.solved}, "", func() error { return nil }), nil
	case l.fromFile:
		file, err := req.File()
		if err != nil {
			return nil, err
		}
		return d.newPointFile(file, file.Identity(), file.Close), nil
	case l.isFixed():
		return d.newPointFile(req.Source, "", func() error { return nil }), nil
	}
	held := heldByPeer(req)
	if held != nil && held.share() {
		d.placing.Lock()
		l.sharesHost = true
		d.placing.Unlock()
	} else {
		var err error
		if held, err = hold(ctx, req, l.progress); err != nil {
			return nil, err
		}
	}
	return d.newPointFile(held, "", held.close), nil
}

// progress stays at the total while a key that was read into host memory goes on to the card.
func (l *load) progress(bytes int) {
	total := int64(l.pointBytes())
	if l.done = min(total, l.done+int64(bytes)); l.request.Progress != nil {
		l.request.Progress(l.done, total)
	}
}
