package gpu

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// A pointFile is a key's source, with a bound on the reads under way. A read of a disk cannot
// be cancelled, so an interrupted transfer leaves its reads to end on their own.
type pointFile struct {
	frontend.Reader
	cache *cachedFile
	reads *semaphore.Weighted
}

// A transfer brings a range of a query's points from their file to the card, a piece at a
// time: goroutines read pieces into pinned buffers, and an uploader has the card decode each
// into the arrays. It can be interrupted, and goes on with the pieces that it lacks.
type transfer struct {
	key        *key
	query      int
	first, end int // of the query's points
	// wide and bits say which of those to keep, and where.
	wide, bits device.PointRange
	reuse      reuse
	// Pieces outside these points of the query leave the page cache once they have been read.
	keptFirst, keptEnd int
	// throttled, if set, says when to leave the link and the disk to a more urgent transfer.
	throttled func() bool
	// arrived is told the size of each piece that the card has decoded.
	arrived func(bytes int)

	missing []int // piece numbers, ascending
}

func (k *key) newTransfer(query int, first, end int) *transfer {
	t := &transfer{key: k, query: query, first: first, end: end, keptEnd: k.points(query)}
	t.rewind()
	return t
}

func (t *transfer) rewind() {
	t.missing = nil
	for number := t.first / t.piecePoints(); number*t.piecePoints() < t.end; number++ {
		t.missing = append(t.missing, number)
	}
}

// diagnoseBadPoint has the host read and check a point that the card has rejected. If the point is valid,
// the fault is in the card or the link, not in the key, and the key's jobs can go on.
func (t *transfer) diagnoseBadPoint(ctx context.Context, index int, interrupt func() error) error {
	k, q, verdict := t.key, &t.key.spec.Queries[t.query], make(chan error, 1)
	t.rewind()
	k.device.host.forget(k.device, k.file.cache)
	go func() {
		point, name := make([]byte, k.pointSize(t.query)), k.file.Name(t.query)
		if err := k.file.ReadPoints(ctx, t.query, index, point); err != nil {
			verdict <- err
		} else if snark.DecodeInPlace(name, q.Title, q.G2, q.Identities, index, point) != nil {
			verdict <- snark.BadPoint(name, q.Title, index)
		} else {
			verdict <- k.device.classify(fmt.Errorf("it refused point %d of %s, which is sound in %s", index, q.Title, name))
		}
	}()
	for {
		select {
		case err := <-verdict:
			return err
		case <-time.After(pollInterval):
			if err := interrupt(); err != nil {
				return err
			}
		}
	}
}

func (t *transfer) piecePoints() int {
	return t.key.device.tuning.pieceBytes / t.key.pointSize(t.query)
}

// A piece is the part of a transfer that one buffer holds, or the failure to read it.
type piece struct {
	number, first int
	encoded       []byte
	buffer        *buffer
	err           error
	done          device.Event // of its work on the card, once that is enqueued
}

// read gets a piece from the host's cache, or else from the file.
func (t *transfer) read(ctx context.Context, number int) piece {
	d, size, id := t.key.device, t.key.pointSize(t.query), pieceID{t.query, number}
	start := number * t.piecePoints()
	stop := min(start+t.piecePoints(), t.key.points(t.query))
	p := piece{number: number, first: max(start, t.first), buffer: d.host.find(t.key.file.cache, id)}
	end := min(stop, t.end)
	if p.buffer == nil {
		if p.err = t.key.file.reads.Acquire(ctx, 1); p.err != nil {
			return p
		}
		defer t.key.file.reads.Release(1)
		if p.buffer, p.err = d.host.take(d, t.key.needs.piece); p.err != nil {
			return p
		}
		from, to := p.first, end
		previous, keeps := d.host.mayKeep(t.key.file.cache, readStart{t.query, from}, t.reuse)
		if keeps {
			from, to = start, stop
		}
		p.err = t.key.file.ReadPoints(ctx, t.query, from, p.buffer.bytes[(from-start)*size:(to-start)*size])
		if p.err == nil && keeps {
			d.host.offer(t.key.file.cache, id, t.reuse, previous, p.buffer)
		}
		t.dropPages(number, from, to)
	}
	p.encoded = p.buffer.bytes[(p.first-start)*size : (end-start)*size]
	return p
}
