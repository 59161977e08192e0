package keys

import (
	"context"
	"encoding/binary"
	"errors"
	"runtime"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// Write stores a plain key as a .params file, which appears whole or not at all.
// If path exists, the error wraps fs.ErrExist. dev does the multiplications for
// a key that is computed. progress, if not nil, is told the bytes written, by
// one goroutine at a time.
func (k *ProvingKey) Write(ctx context.Context, path string, dev backend.Device, progress func(done, total int64)) error {
	file, err := atomicfile.CreateNew(path, k.Size())
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := k.writeParams(ctx, file.Put, dev, progress); err != nil {
		return err
	}
	return file.Commit()
}

// A putter writes data at an offset of a file, and is safe for concurrent use.
type putter = func(data []byte, offset int64) error

func (k *ProvingKey) writeParams(ctx context.Context, put putter, dev backend.Device, progress func(done, total int64)) error {
	l := layoutOf(k.sys)
	if err := put(k.vk.Bytes(), 0); err != nil {
		return err
	}
	for s := range snark.Sections {
		count := binary.BigEndian.AppendUint32(nil, uint32(l.points(s)))
		if err := put(count, l.start[s]-countBytes); err != nil {
			return err
		}
	}
	return k.writePoints(ctx, put, l, dev, progress)
}

// writePoints writes the sections of a layout, roughly in order.
func (k *ProvingKey) writePoints(ctx context.Context, put putter, l layout, dev backend.Device, progress func(done, total int64)) error {
	src, err := k.openSource(ctx, dev)
	if err != nil {
		return err
	}
	scan := backend.Scan{Key: l.key, Reader: src, Chunk: chunkFor(dev), Progress: progress}
	err = scan.Run(ctx, func(query, first int, data []byte) error { return put(data, l.offset(query, first)) })
	return errors.Join(err, src.Close())
}

// chunkFor returns the points that each core has a device multiply at a time.
func chunkFor(dev backend.Device) int {
	if dev.Info().GPU {
		return min(cardChunk, pointsInFlight/runtime.GOMAXPROCS(0))
	}
	return 0
}

const (
	cardChunk      = 1 << 18 // points that keep a card busy
	pointsInFlight = 1 << 22 // on all cores together, which bounds the buffers to 1 GiB
)
