package derive

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// hostChunk is the number of points or scalars that one core handles at a time.
const hostChunk = 1 << 15

// read leaves a window of the plain key's points in d.affine, and gives them to the
// checker. The points are numbered as in the derived form; those that the plain form
// lacks, the last of H and the inputs' of L, are the identity.
func (d *derivation) read(ctx context.Context, section snark.Section, first, count int, scalars sequence) error {
	missing, end := 0, 1<<d.System.LogDomain()-1
	if section == snark.L {
		missing, end = d.System.Inputs, d.System.Aux
	}
	from, to := max(first-missing, 0), min(first+count-missing, end)
	d.stream.Fill(d.affine, 0, count*pointBytes)
	if from < to {
		err := d.eachChunk(ctx, from, to-from, func(first int, chunk []byte) error {
			return d.Source.ReadPoints(ctx, int(section), first, chunk)
		})
		if err != nil {
			return err
		}
		if bad, err := d.decode(d.affine.Add((from+missing-first)*pointBytes), to-from, false); err != nil {
			return err
		} else if bad >= 0 {
			return snark.BadPoint(d.Source.Name(int(section)), section.String(), from+bad)
		}
	}
	if err := d.check.add(ctx, first, count, scalars); err != nil {
		return err
	}
	return d.finish(ctx, windowCost*int64(count))
}

// write passes a window of a derived section to the checker and to the request's Write.
// Its points are in the pool from place on, and in the section from index first on.
func (d *derivation) write(ctx context.Context, place, first, count int, scalars sequence) error {
	d.store(place, count)
	if err := d.check.add(ctx, first, count, scalars); err != nil {
		return err
	}
	if err := d.encode(ctx, count); err != nil {
		return err
	}
	return d.Write(d.pinned[:count*pointBytes])
}

// stash moves the pool's window of L to the scratch. The checker does not see these
// points go or return, so its equation also detects damage to the scratch.
func (d *derivation) stash(ctx context.Context, first, count int) error {
	d.store(d.rows, count)
	if err := d.encode(ctx, count); err != nil {
		return err
	}
	return d.eachChunk(ctx, first, count, func(first int, chunk []byte) error {
		return d.Scratch.Put(chunk, d.ScratchOffset+int64(first)*pointBytes)
	})
}

// unstash leaves a window of the scratch in d.affine.
func (d *derivation) unstash(ctx context.Context, first, count int) error {
	err := d.eachChunk(ctx, first, count, func(first int, chunk []byte) error {
		_, err := d.Scratch.ReadAt(chunk, d.ScratchOffset+int64(first)*pointBytes)
		return err
	})
	if err != nil {
		return err
	}
	if bad, err := d.decode(d.affine, count, true); err != nil {
		return err
	} else if bad >= 0 {
		return fmt.Errorf("point %d of the unfinished section l was damaged when it was read back: "+
			"either the disk or the card is faulty; try another of each", first+bad)
	}
	return d.finish(ctx, windowCost*int64(count))
}

// eachChunk calls do on chunks of d.pinned, on all cores. Its points have the indexes
// from first on.
func (d *derivation) eachChunk(ctx context.Context, first, count int, do func(first int, chunk []byte) error) error {
	return parallel.Chunks(ctx, count, hostChunk, func(from, to int) error {
		return do(first+from, d.pinned[from*pointBytes:to*pointBytes])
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

// store leaves the pool's points from place on in d.affine.
func (d *derivation) store(place, count int) {
	d.stream.StorePool(d.affine, d.pool.Add(place*device.PoolPointBytes), count)
}

// encode encodes the points of d.affine, and downloads them into d.pinned.
func (d *derivation) encode(ctx context.Context, count int) error {
	d.stream.Copy(d.encoded, d.affine, count*pointBytes)
	d.stream.EncodePoints(device.G1, d.encoded, count)
	d.stream.Download(d.pinned[:count*pointBytes], d.encoded)
	return d.finish(ctx, windowCost*int64(count))
}
