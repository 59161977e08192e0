package gpu

import (
	"context"
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

type key struct {
	*placement
	device  *cudaDevice
	report  backend.Placement
	scope   *device.Scope
	host    *hostStore
	circuit *circuit
	pieces  []subsetPiece
	free    chan slot
	waiting waitingRuns

	// halved marks the sections that have or had a sign table.
	halved [snark.Sections]bool
	// extra owns the tables' extra memory, and givenUp is its size once they are undone.
	extra   *device.Scope
	givenUp atomic.Int64
	// workspace.inUse guards these two. spoilt is the failure that left the tables half undone.
	tables [snark.Sections]signTable
	spoilt error
}

// A slot is what one run has to itself.
type slot struct {
	witness  device.Ptr // zero if kernels read the host's copy
	partials device.Ptr
	results  []byte
}

func (d *cudaDevice) LoadKey(ctx context.Context, req backend.KeyRequest) (backend.Key, error) {
	k, l, err := d.allocateKey(req)
	if err != nil {
		return nil, err
	}
	err = k.fill(ctx, req, l)
	l.scope.Free()
	if err != nil {
		_ = k.Close() // It cannot fail.
		return nil, err
	}
	k.offerTables()
	return k, nil
}

// allocateKey takes all the device memory of a key and of its loading.
func (d *cudaDevice) allocateKey(req backend.KeyRequest) (*key, *loader, error) {
	d.placing.Lock()
	defer d.placing.Unlock()
	p, err := d.place(req)
	if err != nil {
		return nil, nil, err
	}
	for _, lender := range p.lenders {
		if err := lender.undoTables(); err != nil {
			return nil, nil, d.classify(err)
		}
	}
	p.lenders = nil
	k := &key{placement: p, device: d, report: p.report(false), scope: d.memory.NewScope(), extra: d.memory.NewScope()}
	if err := p.workspace.join(p.needs); err != nil {
		return nil, nil, d.classify(err)
	}

	resident, _ := p.points.bytes()
	next := k.scope.Alloc(resident)
	p.points.each(func(_ snark.Section, _ int, points *device.Points) {
		points.Device, next = next, next.Add(points.Resident*points.Group.AffineBytes())
	})
	k.allocateTables()
	witnessBytes := p.sys.WitnessBytes()
	if p.hostWitness {
		witnessBytes = 0
	}
	k.free = make(chan slot, p.slots)
	for range p.slots {
		k.free <- slot{k.scope.Alloc(witnessBytes), k.scope.Alloc(sumsOffset(snark.Sections, p.partials)), k.scope.Host(2 * device.ResultBytes)}
	}
	l := d.newLoader(k, k.scope.Alloc(p.circuitBytes))
	for _, err := range []error{k.scope.Err(), k.extra.Err(), l.scope.Err()} {
		if err != nil {
			l.scope.Free()
			k.extra.Free()
			k.scope.Free()
			p.workspace.leave()
			return nil, nil, d.classify(err)
		}
	}
	return k, l, nil
}

func (k *key) fill(ctx context.Context, req backend.KeyRequest, l *loader) error {
	store := peerStore(req.Peers, k.placement)
	shared := store != nil && store.share()
	if shared {
		k.report.HostBytes, k.report.SharesHost = 0, true
	} else {
		var err error
		if store, err = newHostStore(k.device.card, k.points, req.ReserveHost); err != nil {
			return err
		}
	}
	k.host, k.report.PinError = store, store.pinError
	store.serve(&k.points)
	if err := l.load(ctx, req, !shared); err != nil {
		return err
	}
	k.cutSubsets()
	return l.tabulate(ctx)
}

func (k *key) Placement() backend.Placement {
	report := k.report
	report.DeviceBytes -= k.givenUp.Load()
	return report
}

func (k *key) SetPinned(pinned bool) error { return k.host.setPinned(pinned) }

func (k *key) Close() error {
	if k.host != nil {
		k.host.leave()
	}
	k.device.placing.Lock()
	defer k.device.placing.Unlock()
	k.withdrawTables()
	k.scope.Free()
	k.workspace.leave()
	return nil
}
