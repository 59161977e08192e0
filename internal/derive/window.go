package derive

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gpuwork"
	"github.com/kilnzk/kiln/internal/parallel"
)

// hostChunk is the number of points or scalars that one core handles at a time.
const hostChunk = 1 << 15

// read leaves a window of the plain key's points in d.affine, and gives them to the
// checker. The points are numbered as in the derived form; those that the plain form
// lacks, the last of H and the inputs' of L, are the identity.
func (d *derivation) read(ctx context.Context, section backend.Section, first, count int, scalars sequence) error {
	missing := 0
	if section == backend.L {
		missing = d.System.Inputs
	}
	from, to := max(first-missing, 0), min(first+count-missing, section.Points(d.System))
	d.stream.Fill(d.affine, 0, count*pointBytes)
	if from < to {
		if err := d.decode(ctx, section, from, to-from, d.affine.Add((from+missing-first)*pointBytes)); err != nil {
			return err
		}
	}
	if err := d.check.add(ctx, first, count, scalars); err != nil {
		return err
	}
	return d.finish(ctx, windowCost*int64(count))
}

func (d *derivation) decode(ctx context.Context, section backend.Section, first, count int, dst gpuapi.Ptr) error {
	err := parallel.Chunks(ctx, count, hostChunk, func(from, to int) error {
		return d.Source.ReadPoints(ctx, section, first+from, d.staging[from*pointBytes:to*pointBytes])
	})
	if err != nil {
		return err
	}
	d.stream.Upload(d.encoded, d.staging[:count*pointBytes])
	d.stream.Fill(d.firstBad, 0xff, 4)
	d.stream.DecodePoints(gpuapi.G1, dst, d.encoded, first, count, 0, count, false, d.firstBad)
	d.stream.Download(d.staging[:4], d.firstBad)
	if err := d.stream.Sync(); err != nil {
		return gpuwork.Classify(d.card, err)
	}
	if bad := binary.LittleEndian.Uint32(d.staging); bad != math.MaxUint32 {
		return backend.BadPoint(d.Source, section, int(bad))
	}
	return nil
}

// write hands on the pool's points from place on, which are a window of a derived section
// from index first on, and gives them to the checker.
func (d *derivation) write(ctx context.Context, place, first, count int, scalars sequence) error {
	d.stream.StorePool(d.affine, d.pool.Add(place*gpuapi.PoolPointBytes), count)
	if err := d.check.add(ctx, first, count, scalars); err != nil {
		return err
	}
	encoded := d.staging[:count*pointBytes]
	d.stream.Copy(d.encoded, d.affine, len(encoded))
	d.stream.EncodePoints(gpuapi.G1, d.encoded, count)
	d.stream.Download(encoded, d.encoded)
	if err := d.finish(ctx, windowCost*int64(count)); err != nil {
		return err
	}
	return d.Write(encoded)
}
