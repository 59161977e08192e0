package derive

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// hostChunk is the number of points or scalars that one core handles at a time.
const hostChunk = 1 << 15

// eachWindow returns the task of doing something, at windowCost, to each window of a part.
func (d *derivation) eachWindow(p part, do func(context.Context, span) error) task {
	return task{windowCost * int64(d.poolRows()), func(ctx context.Context) error {
		for w := range d.windows(p) {
			if err := do(ctx, w); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (d *derivation) load(from region, p part) task {
	return d.eachWindow(p, func(ctx context.Context, w span) error {
		err := d.read(ctx, from, w.row, w.count, nil)
		d.stream.LoadPool(d.pool, d.affine, w.place, w.count, 0)
		return err
	})
}

func (d *derivation) save(to region, p part) task {
	return d.eachWindow(p, func(ctx context.Context, w span) error { return d.write(ctx, to, w) })
}

// readPlain leaves count points of the plain key in d.affine: the given one, and others a stride
// apart. The points are numbered as in the derived form; those that the plain form lacks, the last
// of H and the inputs' of L, are the identity.
func (d *derivation) readPlain(ctx context.Context, section snark.Section, first, count, stride int) error {
	end := d.rows - 1
	if section == snark.L {
		first, end = first-d.System.Inputs, d.System.Aux
	}
	before := func(point int) int { return min(max(point-first+stride-1, 0)/stride, count) }
	from, to := before(0), before(end)
	d.stream.Fill(d.affine, 0, count*pointBytes)
	if from < to {
		first += from * stride
		if err := d.gather(ctx, section, first, to-from, stride); err != nil {
			return err
		}
		if bad, err := d.decode(d.affine.Add(from*pointBytes), to-from, false); err != nil {
			return err
		} else if bad >= 0 {
			return snark.BadPoint(d.Source.Name(int(section)), section.String(), first+bad*stride)
		}
	}
	return d.finish(ctx, windowCost*int64(count))
}

// gather reads points that are a stride apart into d.pinned. It reads those between them too, so
// that the disk sees one run.
func (d *derivation) gather(ctx context.Context, section snark.Section, first, count, stride int) error {
	return parallel.Workers(ctx, count, hostChunk/stride, func() func(int, int) error {
		var run []byte
		return func(from, to int) error {
			dst := d.pinned[from*pointBytes : to*pointBytes]
			if stride == 1 {
				return d.Source.ReadPoints(ctx, int(section), first+from, dst)
			}
			if run == nil {
				run = make([]byte, min(hostChunk, count*stride)*pointBytes)
			}
			err := d.Source.ReadPoints(ctx, int(section), first+from*stride, run[:((to-from-1)*stride+1)*pointBytes])
			for i := range to - from {
				copy(dst[i*pointBytes:][:pointBytes], run[i*stride*pointBytes:])
			}
			return err
		}
	})
}

// read leaves a window of a region in d.affine, and writes its bytes to copyTo unless that is nil.
func (d *derivation) read(ctx context.Context, from region, first, count int, copyTo io.Writer) error {
	if err := d.transfer(ctx, d.File.ReadAt, from.offset(first), count); err != nil {
		return err
	}
	if copyTo != nil {
		if _, err := copyTo.Write(d.pinned[:count*pointBytes]); err != nil {
			return err
		}
	}
	if bad, err := d.decode(d.affine, count, true); err != nil {
		return err
	} else if bad >= 0 {
		return fmt.Errorf("%w: point %d of %s was damaged when it was read back: either the disk or the card is faulty; try another of each",
			backend.ErrWrongPoints, int(from)+first+bad, d.File.Name())
	}
	return d.finish(ctx, windowCost*int64(count))
}

// write moves a window from the pool to a region.
func (d *derivation) write(ctx context.Context, to region, w span) error {
	d.stream.StorePool(d.affine, d.inPool(w.place), w.count)
	d.stream.Copy(d.encoded, d.affine, w.count*pointBytes)
	d.stream.EncodePoints(device.G1, d.encoded, w.count)
	d.stream.Download(d.pinned[:w.count*pointBytes], d.encoded)
	if err := d.finish(ctx, windowCost*int64(w.count)); err != nil {
		return err
	}
	return d.transfer(ctx, d.File.WriteAt, to.offset(w.row), w.count)
}

func (d *derivation) inPool(place int) device.Ptr { return d.pool.Add(place * device.PoolPointBytes) }

// transfer reads or writes the first points of d.pinned at an offset in the file, on all cores.
func (d *derivation) transfer(ctx context.Context, do func([]byte, int64) (int, error), offset int64, count int) error {
	return parallel.Chunks(ctx, count*pointBytes, hostChunk*pointBytes, func(from, to int) error {
		_, err := do(d.pinned[from:to], offset+int64(from))
		return err
	})
}

// decode uploads the points in d.pinned and decodes them into dst. It returns the index
// of the first bad one among them, or -1.
func (d *derivation) decode(dst device.Ptr, count int, identities bool) (bad int, err error) {
	d.stream.Upload(d.encoded, d.pinned[:count*pointBytes])
	d.stream.Fill(d.firstBad, 0xff, 4)
	d.stream.DecodePoints(device.Decoding{
		Group: device.G1, Encoded: d.encoded, Count: count, Members: device.PointRange{Points: dst, End: count}, Identities: identities, FirstBad: d.firstBad,
	})
	d.stream.Download(d.pinned[:4], d.firstBad)
	if err := d.stream.Sync(); err != nil {
		return 0, device.Classify(d.card, err)
	}
	return int(int32(binary.LittleEndian.Uint32(d.pinned))), nil
}
