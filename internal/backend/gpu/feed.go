package gpu

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kilnzk/kiln/internal/device"
)

// A feed uploads the chunks of one array. They go into the array's allocation as far as that reaches, and
// stay there. The others alternate between the two halves of a ring buffer.
type feed struct {
	key      *key
	array    *array
	ring     device.Ptr
	uploader *uploader
	trace    *device.Trace
	// fills says that the chunks follow those in the allocation without a gap, and so can be kept there.
	fills bool
	// keptInPageCache is the key's answer for the array's query. It is asked once, as that reads /proc.
	keptInPageCache func() (first, end int)
	// arrived is the end of the last chunk that was uploaded. current is the transfer of the next, once that is known.
	arrived int
	current *transfer
}

// newFeed returns the feed of a sum that leaves out the first skip points.
func newFeed(k *key, a *array, skip int, ring device.Ptr, uploader *uploader, trace *device.Trace) *feed {
	kept := sync.OnceValues(func() (int, int) { return k.keptInPageCache(a.query) })
	return &feed{key: k, array: a, ring: ring, uploader: uploader, trace: trace, fills: skip <= a.filled, keptInPageCache: kept, arrived: skip}
}

// prefetch uploads the first two chunks that the card lacks, before any is asked for.
func (f *feed) prefetch() func(interrupt func() error) error {
	a := f.array
	start := max(f.arrived, a.filled)
	return func(interrupt func() error) (err error) {
		for first := start; err == nil && first < min(start+2*a.chunk, a.count); first += a.chunk {
			_, err = f.chunk(first, min(a.chunk, a.count-first), interrupt)
		}
		return err
	}
}

// chunk is a device.Feed.
func (f *feed) chunk(first, count int, interrupt func() error) (device.Ptr, error) {
	a := f.array
	dst, kept := f.place(first)
	if first+count <= max(a.filled, f.arrived) {
		return dst.Points, nil
	}
	if f.current == nil {
		f.current = f.newTransfer(first)
	}
	var next *transfer
	if dst.End < a.count {
		next = f.newTransfer(dst.End)
	}
	if err := f.run(f.current, next, interrupt); err != nil {
		return 0, transferError{err}
	}
	if f.current, f.arrived = next, dst.End; kept {
		a.filled = dst.End
	}
	return dst.Points, nil
}

// place returns where a chunk goes, and whether that is the array's allocation.
func (f *feed) place(first int) (dst device.PointRange, kept bool) {
	a, size := f.array, f.array.group.AffineBytes()
	dst = device.PointRange{Points: a.address.Add(first * size), First: first, End: min(first+a.chunk, a.count)}
	if kept = dst.End <= a.filled || f.fills && dst.End*size <= a.held; !kept {
		dst.Points = f.ring.Add(first / a.chunk % 2 * a.chunk * size)
	}
	return dst, kept
}

func (f *feed) newTransfer(chunkStart int) *transfer {
	k, a := f.key, f.array
	dst, kept := f.place(chunkStart)
	t := k.newTransfer(a.query, k.indexInQuery(a, dst.First), k.indexInQuery(a, dst.End-1)+1)
	t.keptFirst, t.keptEnd = f.keptInPageCache()
	t.throttled = func() bool { return a.isBits && k.workspace.awaitsPoints.Load() || k.diskIsWanted() }
	if a.isBits {
		t.bits = dst
	} else {
		t.wide = dst
	}
	if !kept {
		t.reuse = a.reuse()
	}
	return t
}

// indexInQuery returns the place of an array's point among all the points of its query.
func (k *key) indexInQuery(a *array, point int) int {
	if wide := k.circuit.selections[a.query].widePoints.onHost; wide != nil {
		return wide.item(point, !a.isBits)
	}
	return point
}

// reuse says how often the array's streamed points are read.
func (a *array) reuse() reuse {
	if a.isBits {
		return readByEachPass
	}
	return readByEachRun
}

// run times a transfer by the host's clock, reading included.
func (f *feed) run(t, next *transfer, interrupt func() error) error {
	if !f.array.isBits {
		f.key.workspace.awaitsPoints.Store(true)
		defer f.key.workspace.awaitsPoints.Store(false)
	}
	span := device.Span{Kind: device.UploadSpan, Name: "key", Start: time.Now()}
	t.arrived = func(bytes int) { span.Bytes += int64(bytes) }
	err := f.uploader.run(context.Background(), t, next, interrupt)
	if span.End = time.Now(); span.Bytes > 0 {
		f.trace.Add(span)
	}
	return err
}

// A transferError already says whether the card, the key or the host is at fault.
type transferError struct{ error }

func (e transferError) Unwrap() error { return e.error }

// classifyStep is classify for the error of a step, which may be a transferError.
func (d *cudaDevice) classifyStep(err error) error {
	if transfer, ok := errors.AsType[transferError](err); ok {
		return transfer.error
	}
	return d.classify(err)
}
