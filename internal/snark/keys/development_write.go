package keys

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// WriteWithDerived is Write for a key that Development returned. It also stores, at
// DerivedPath(path), the points that WriteDerived would, but straight from the trapdoor.
// Since they come from no .params file, the header records no digest of one.
// The two are computed at once if that fits hostBytes of memory.
func (k *ProvingKey) WriteWithDerived(ctx context.Context, path string, dev backend.Device, hostBytes int64, progress func(done, total int64)) error {
	plain, err := atomicfile.CreateNew(path, k.Size())
	if err != nil {
		return err
	}
	defer plain.Discard()
	derived, err := atomicfile.CreateNew(DerivedPath(path), k.DerivedSize())
	if err != nil {
		return err
	}
	defer derived.Discard()
	header, err := k.fillBoth(ctx, plain, derived, dev, hostBytes, progress)
	if err != nil {
		return err
	}
	if err := plain.Commit(); err != nil {
		return err
	}
	return header.commit(derived)
}

// fillBoth writes all but the derived file's header, which it returns.
func (k *ProvingKey) fillBoth(ctx context.Context, plain, derived *atomicfile.File, dev backend.Device, hostBytes int64,
	progress func(done, total int64),
) (derivedHeader, error) {
	header, checksum := k.newDerivedHeader(), scatteredChecksum{end: k.DerivedSize()}
	var scalars sync.WaitGroup
	scalars.Add(1)
	bothFit := scalarBytes(k.sys, snark.Plain)+scalarBytes(k.sys, snark.Derived)+2*int64(pointsInFlight*snark.B2.PointBytes()) <= hostBytes
	counted := countBytesPut(k.Size()+k.DerivedSize()-derivedHeaderBytes, progress)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := k.writeParams(ctx, counted(plain.Put), dev, nil)
		if scalars.Done(); err != nil {
			return err
		}
		return plain.Flush()
	})
	group.Go(func() error {
		if !bothFit {
			scalars.Wait()
		}
		key := ProvingKey{sys: k.sys, form: snark.Derived}
		put := func(data []byte, offset int64) error {
			checksum.add(data, offset)
			return derived.Put(data, offset)
		}
		if err := key.writePoints(ctx, counted(put), derivedLayout(k.sys), dev, nil); err != nil {
			return err
		}
		return derived.Flush()
	})
	group.Go(func() (err error) {
		header.Circuit, err = circuitDigest(ctx, k.sys)
		return err
	})
	err := group.Wait()
	header.Checksum = checksum.sum
	return header, err
}

// countBytesPut returns a wrapper for putters, which tells progress, if that is not nil,
// what they have written together.
func countBytesPut(total int64, progress func(done, total int64)) func(putter) putter {
	var mu sync.Mutex
	var done int64
	return func(put putter) putter {
		return func(data []byte, offset int64) error {
			err := put(data, offset)
			mu.Lock()
			defer mu.Unlock()
			if done += int64(len(data)); progress != nil {
				progress(done, total)
			}
			return err
		}
	}
}
