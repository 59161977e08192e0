package backend

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A PageDropper is a frontend.Reader whose points pass through the system's page cache.
type PageDropper interface {
	// DropPages advises the system that some points of a query will not be read again soon.
	DropPages(query, first, count int)
}

// DropPages does nothing unless the reader is a PageDropper.
func DropPages(reader frontend.Reader, query, first, count int) {
	if dropper, ok := reader.(PageDropper); ok {
		dropper.DropPages(query, first, count)
	}
}

// A persistentReader opens its source again when a read fails with an error that may be transient. The
// points that cards hold stay valid: a source refuses to open as another key, every point that is read is
// checked, and so is every proof. All its errors wrap snark.ErrBadKey, except a shortage of host resources.
type persistentReader struct {
	source   frontend.Source
	identity string

	mu      sync.Mutex // never held during a call to the source, whose disk might stall
	current *openReader
	closed  bool
}

// An openReader is compared by address, since a front end's reader may not be comparable.
type openReader struct{ frontend.Reader }

// openPersistent returns when ctx ends, even if the disk does not answer.
func openPersistent(ctx context.Context, source frontend.Source) (frontend.Reader, error) {
	r, opened := &persistentReader{source: source}, make(chan error, 1)
	go func() { opened <- snark.Persist(ctx, func() error { return r.reopen(ctx, nil) }) }()
	select {
	case err := <-opened:
		if err != nil {
			return nil, err
		}
		r.identity = r.current.Identity()
		return r, nil
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), r.Close())
	}
}

func (r *persistentReader) get() *openReader {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// reopen replaces a reader, unless another read has done so meanwhile.
func (r *persistentReader) reopen(ctx context.Context, failed *openReader) (err error) {
	defer blameKey(ctx, &err)
	opened, err := r.source.Open(ctx)
	if err != nil {
		return err
	}
	spare := &openReader{opened}
	r.mu.Lock()
	if r.current == failed && !r.closed {
		r.current, spare = spare, failed
	}
	r.mu.Unlock()
	if spare != nil {
		_ = spare.Close() // It was only read.
	}
	return nil
}

func (r *persistentReader) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	return snark.Persist(ctx, func() (err error) {
		defer blameKey(ctx, &err)
		var used *openReader
		for used == nil || err != nil && used != r.get() { // Another read replaced and closed the reader.
			used = r.get()
			err = used.ReadPoints(ctx, query, first, dst)
		}
		if !snark.MayPass(err) {
			return err
		}
		// If the path no longer opens, the old descriptor may still recover from an error of the disk.
		if failure := r.reopen(ctx, used); failure != nil && errors.Is(err, snark.ErrChanged) {
			return failure
		}
		return err
	})
}

func (r *persistentReader) DropPages(query, first, count int) {
	DropPages(r.get().Reader, query, first, count)
}

func (r *persistentReader) Name(query int) string { return r.get().Name(query) }
func (r *persistentReader) Identity() string      { return r.identity }

func (r *persistentReader) Close() error {
	r.mu.Lock()
	current := r.current
	r.closed = true
	r.mu.Unlock()
	if current != nil {
		_ = current.Close() // It was only read, and a disk's error must not count against a card.
	}
	return nil
}

// blameKey keeps a source's error or panic from being taken for a card's.
func blameKey(ctx context.Context, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("its source panicked: %v", value)
	}
	if *err != nil && ctx.Err() == nil && !hostmem.IsShortage(*err) && !errors.Is(*err, snark.ErrBadKey) {
		*err = fmt.Errorf("%w: %w", snark.ErrBadKey, *err)
	}
}
