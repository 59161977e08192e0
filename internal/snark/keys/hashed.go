package keys

import (
	"context"
	"hash"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// A hashedFile is hashed in order while it is written out of order. The hash reads back
// what is complete, so it never holds the writers up, and has work while they pause.
type hashedFile struct {
	*atomicfile.File
	start, size int64 // the bytes before start are neither written nor hashed
	grown       chan struct{}

	mu       sync.Mutex
	complete int64           // all bytes from start to here are written
	ahead    map[int64]int64 // the ends of later pieces, by their starts
}

// createHashed is atomicfile.CreateNew.
func createHashed(path string, start, size int64) (*hashedFile, error) {
	file, err := atomicfile.CreateNew(path, size)
	if err != nil {
		return nil, err
	}
	return &hashedFile{File: file, start: start, size: size, complete: start, ahead: map[int64]int64{}, grown: make(chan struct{}, 1)}, nil
}

// put must be given each byte once.
func (f *hashedFile) put(data []byte, offset int64) error {
	if err := f.Put(data, offset); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ahead[offset] = offset + int64(len(data))
	for end, ok := f.ahead[f.complete]; ok; end, ok = f.ahead[f.complete] {
		delete(f.ahead, f.complete)
		f.complete = end
	}
	select {
	case f.grown <- struct{}{}:
	default:
	}
	return nil
}

func (f *hashedFile) await(ctx context.Context, end int64) error {
	for ctx.Err() == nil {
		f.mu.Lock()
		complete := f.complete
		f.mu.Unlock()
		if complete >= end {
			return nil
		}
		select {
		case <-f.grown:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// hashInto returns when h has had the whole file. One core reads while another hashes.
func (f *hashedFile) hashInto(ctx context.Context, h hash.Hash) error {
	read := make(chan []byte)
	var reader errgroup.Group
	reader.Go(func() error {
		defer close(read)
		// The channel is unbuffered, so once it has taken one buffer the other is free.
		buffer, other := make([]byte, min(ioChunk, f.size)), make([]byte, min(ioChunk, f.size))
		for offset := f.start; offset < f.size; offset, buffer, other = offset+ioChunk, other, buffer {
			piece := buffer[:min(ioChunk, f.size-offset)]
			if err := f.await(ctx, offset+int64(len(piece))); err != nil {
				return err
			}
			if err := f.Get(piece, offset); err != nil {
				return err
			}
			read <- piece
		}
		return nil
	})
	for piece := range read {
		h.Write(piece)
	}
	return reader.Wait()
}
